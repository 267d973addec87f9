"""Settings that change with the iteration."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def value_at(iteration: jax.Array, setting: Any) -> Any:
    return setting(iteration) if callable(setting) else setting


def decaying(start: Any, left: Any, iterations: int) -> Callable[[jax.Array], Any]:
    """Falls exponentially from `start` to `start * left`, and stays there."""
    return lambda now: value_at(now, start) * left ** jnp.minimum(now / iterations, 1)
