"""From a network's outputs to an action that the environment accepts."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs import Box, Discrete

# Environments write "no bound" as the largest float as often as they write infinity.
_NO_BOUND = 1e30


def output_size(space: Box | Discrete) -> int:
    return space.n if isinstance(space, Discrete) else math.prod(space.shape)


def to_action(space: Box | Discrete, outputs: jax.Array) -> jax.Array:
    """The largest logit's index, or values squashed onto the whole of the box."""
    if isinstance(space, Discrete):
        return jnp.argmax(outputs).astype(jnp.int32)
    x = outputs.reshape(space.shape)
    has_low, has_high = space.low > -_NO_BOUND, space.high < _NO_BOUND
    low, high = np.where(has_low, space.low, 0), np.where(has_high, space.high, 0)
    action = jnp.where(has_low & has_high, (high + low) / 2 + (high - low) / 2 * jnp.tanh(x), x)
    action = jnp.where(has_low & ~has_high, low + jax.nn.softplus(x), action)
    action = jnp.where(~has_low & has_high, high - jax.nn.softplus(-x), action)
    if not np.issubdtype(space.dtype, np.floating):
        action = jnp.round(action)
    # Rounding can carry the squashed value just past a bound.
    bounds = (bound.astype(action.dtype) for bound in (space.low, space.high))
    return jnp.clip(action, *bounds).astype(space.dtype)
