"""Gaussian noise that any device can draw for any member."""

from typing import Any

import jax


def normal_rows(key: jax.Array, rows: jax.Array, width: int, dtype: Any) -> jax.Array:
    """[row, width]. A row depends on the key and its number alone."""
    # XLA fuses Philox into one pass. JAX's default generator takes five on a CPU.
    philox = jax.random.wrap_key_data(jax.random.bits(key, (2,), "uint32"), impl="philox4x32")

    def draw(row: jax.Array) -> jax.Array:
        return jax.random.normal(jax.random.fold_in(philox, row), (width,), dtype)

    return jax.vmap(draw)(rows)
