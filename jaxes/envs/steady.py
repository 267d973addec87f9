"""Give a foreign environment's state the fixed types that a JAX loop needs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.trees import is_key


def steady_types(reset: Callable[[jax.Array], Any], step: Callable[[jax.Array, Any], Any]) -> Any:
    """The shapes and dtypes that a state settles on, once stepping has promoted them.

    Resets often hold a Python 0 where later steps hold a float.
    """

    def two_steps(key: jax.Array) -> Any:
        return step(key, step(key, reset(key)))

    return jax.eval_shape(two_steps, jax.random.key(0))


def cast_like(tree: Any, types: Any) -> Any:
    return jax.tree.map(
        lambda x, like: x if is_key(like) else jnp.asarray(x).astype(like.dtype), tree, types
    )


def as_scalar(x: Any, dtype: Any) -> jax.Array:
    """A reward or flag as a scalar. Some environments give an array of one element."""
    return jnp.reshape(x, ()).astype(dtype)
