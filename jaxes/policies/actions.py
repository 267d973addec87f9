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
    has_low, has_high, low, high = _bounds(space)
    action = jnp.where(has_low & has_high, (high + low) / 2 + (high - low) / 2 * jnp.tanh(x), x)
    action = jnp.where(has_low & ~has_high, low + jax.nn.softplus(x), action)
    action = jnp.where(~has_low & has_high, high - jax.nn.softplus(-x), action)
    if not np.issubdtype(space.dtype, np.floating):
        action = jnp.round(action)
    # Rounding can carry the squashed value just past a bound.
    bounds = (bound.astype(action.dtype) for bound in (space.low, space.high))
    return jnp.clip(action, *bounds).astype(space.dtype)


def mean_log_slope(space: Box, mean: jax.Array, variance: jax.Array) -> jax.Array:
    """The mean log slope of each value's squashing under normal noise, [output].

    With s = softplus, log tanh'(x) = log 4 + 2x - 2 s(2x), and log s'(x) = -s(-x). The mean of s
    is taken as k s(mean / k) with k^2 = 1 + variance / pi, which is off by under 2% of k.
    """
    has_low, has_high, low, high = (x.ravel() for x in _bounds(space))
    both = has_low & has_high
    gain = np.select([both, has_low], [2.0, -1.0], 1.0)
    x, k = gain * mean, jnp.sqrt(1 + gain**2 * variance / math.pi)
    softplus = k * jax.nn.softplus(x / k)
    offset = np.log(np.where(high > low, 2 * (high - low), 4))
    return jnp.where(both, offset + x - 2 * softplus, jnp.where(has_low | has_high, -softplus, 0))


def _bounds(space: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Which values have a low and a high bound, and those bounds, with 0 for none."""
    has_low, has_high = space.low > -_NO_BOUND, space.high < _NO_BOUND
    return has_low, has_high, np.where(has_low, space.low, 0), np.where(has_high, space.high, 0)
