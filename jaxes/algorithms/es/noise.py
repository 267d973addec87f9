"""Gaussian noise that any device can draw for any member."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxes.compiler.maths.threefry import threefry2x32
from jaxes.rollouts.memory import map_chunks

_FEW = 4096  # numbers, which cost less to draw twice than a loop does to compile


def normal_rows(key: jax.Array, rows: jax.Array, width: int, dtype: Any) -> jax.Array:
    """[row, width]. A row depends on the key and its number alone."""
    words = jax.random.bits(key, (2,), jnp.uint32)

    def draw(row: jax.Array) -> jax.Array:
        # Written out, the rounds are one pass over memory. On a CPU, JAX's own are a loop of five.
        columns = jnp.arange(width, dtype=jnp.uint32)
        bits, _ = threefry2x32(words[0], words[1], row.astype(jnp.uint32), columns)
        centred = (bits >> 8).astype(jnp.float32) * 2.0**-23 - (1 - 2.0**-24)  # inside (-1, 1)
        return (2**0.5 * jax.lax.erf_inv(centred)).astype(dtype)

    # In two halves, so that the noise is stored. XLA would draw it again for each of its users.
    half = len(rows) if len(rows) * width < _FEW else -(-len(rows) // 2)
    return map_chunks(lambda part: jax.vmap(draw)(rows[part]), len(rows), half)
