"""Small operations on pytrees and random keys, which every layer uses."""

from typing import Any

import jax
import jax.numpy as jnp


def choose(condition: jax.Array, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` for pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def all_finite(tree: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves(tree)]).all()


def is_key(x: Any) -> bool:
    """Whether anything with a dtype holds typed random keys."""
    return bool(jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key))
