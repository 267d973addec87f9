"""Step counts that do not wrap."""

import jax
import jax.numpy as jnp


def count_steps(lengths: jax.Array, max_steps: int) -> jax.Array:
    """The sum of `lengths`: an exact int32, or a float if it could pass 2**31."""
    return lengths.sum(dtype=jnp.int32 if lengths.size * max_steps < 2**31 else float)
