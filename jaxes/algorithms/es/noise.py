"""Gaussian noise that any device can draw for any member."""

from typing import Any

import jax

from jaxes.rollouts.memory import map_chunks

_FEW = 4096  # numbers, which cost less to draw twice than a loop does to compile


def normal_rows(key: jax.Array, rows: jax.Array, width: int, dtype: Any) -> jax.Array:
    """[row, width]. A row depends on the key and its number alone."""
    # On a CPU, Philox is one pass over memory; JAX's default generator is a loop of several.
    philox = jax.random.wrap_key_data(jax.random.bits(key, (2,), "uint32"), impl="philox4x32")

    def draw(row: jax.Array) -> jax.Array:
        return jax.random.normal(jax.random.fold_in(philox, row), (width,), dtype)

    # In two halves, so that the noise is stored. XLA would draw it again for each of its users.
    half = len(rows) if len(rows) * width < _FEW else -(-len(rows) // 2)
    return map_chunks(lambda part: jax.vmap(draw)(rows[part]), len(rows), half)
