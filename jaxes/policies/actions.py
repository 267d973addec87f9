"""From a network's outputs to an action in the environment's space.

A Box takes one output for each value, which is squashed onto its bounds. A choice takes one logit
for each option, except that a bit of a MultiBinary takes one in all. The parts of a dict or tuple
take theirs in the order of `jax.tree.leaves`.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space

Choices = Discrete | MultiDiscrete

# Environments write "no bound" as the largest float as often as they write infinity.
_NO_BOUND = 1e30


def output_size(space: Space) -> int:
    def size(part: Box | Discrete) -> int:
        if isinstance(part, Discrete):
            return part.n
        if isinstance(part, MultiDiscrete) and not isinstance(part, MultiBinary):
            return int(part.nvec.sum())
        return math.prod(part.shape)

    return sum(map(size, jax.tree.leaves(space)))


def to_action(space: Space, outputs: jax.Array) -> Any:
    """The options with the largest logits, and values squashed onto the whole of each box."""
    return jax.tree.structure(space).unflatten(
        chosen(part, logits(part, x).argmax(-1)) if isinstance(part, Choices) else _squash(part, x)
        for part, x in _by_part(space, outputs)
    )


def decisive(space: Space, outputs: jax.Array) -> list[jax.Array]:
    """The outputs that must be finite. A logit of -inf only masks its option."""
    parts = _by_part(space, outputs)
    return [logits(part, x).max(-1) if isinstance(part, Choices) else x for part, x in parts]


def logits(space: Choices, outputs: jax.Array) -> jax.Array:
    """[*space.shape, option], with -inf where a choice has fewer options than the others."""
    if isinstance(space, Discrete):
        return outputs
    if isinstance(space, MultiBinary):
        # These differ by the output, as 0 and the output do, but neither is ever +inf.
        rows = jnp.minimum(jnp.stack([-outputs, outputs], axis=-1), 0)
    elif (space.nvec == space.nvec.max()).all():
        rows = outputs
    else:
        gaps = [np.full(space.nvec.max() - n, -np.inf, outputs.dtype) for n in space.nvec.flat]
        pairs = zip(split(outputs, space.nvec.ravel()), gaps, strict=True)
        rows = jnp.concatenate([x for pair in pairs for x in pair if x.size])
    return rows.reshape(*space.shape, -1)


def chosen(space: Choices, index: jax.Array) -> jax.Array:
    """The action for the options at `index`, which counts from zero."""
    start = np.int32(space.start if isinstance(space, Discrete) else space.low)
    return index.astype(np.int32) + start if start.any() else index.astype(np.int32)


def to_stock(space: Box | Discrete, action: jax.Array) -> Any:
    """One part of an action as its simulator takes it. gymnasium's refuse JAX's arrays."""
    if space.stock_dtype is None or isinstance(action, jax.core.Tracer):
        return action
    value = np.array(action, space.stock_dtype)
    if isinstance(space, Discrete):
        return value[()]
    # A float64 box can be so narrow that it holds no float32.
    return value.clip(space.low, space.high, value) if value.dtype == np.float64 else value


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


def split(x: jax.Array, sizes: Sequence[int] | np.ndarray) -> list[jax.Array]:
    """Consecutive pieces of the last axis."""
    ends = np.cumsum(sizes, dtype=int).tolist()
    return [x[..., end - size : end] for size, end in zip(sizes, ends, strict=True)]


def _by_part(space: Space, outputs: jax.Array) -> list[tuple[Any, jax.Array]]:
    parts = jax.tree.leaves(space)
    return list(zip(parts, split(outputs, [output_size(part) for part in parts]), strict=True))


def _squash(space: Box, outputs: jax.Array) -> jax.Array:
    x, dtype = outputs.reshape(space.shape), jax.dtypes.canonicalize_dtype(space.dtype)
    has_low, has_high, low, high = _bounds(space)
    action = jnp.where(has_low & has_high, (high + low) / 2 + (high - low) / 2 * jnp.tanh(x), x)
    action = jnp.where(has_low & ~has_high, low + jax.nn.softplus(x), action)
    action = jnp.where(~has_low & has_high, high - jax.nn.softplus(-x), action)
    if not jnp.issubdtype(dtype, jnp.floating):
        action = jnp.round(action)
    # Rounding can carry the squashed value just past a bound.
    return jnp.clip(action, *_inner_bounds(space, action.dtype, dtype)).astype(dtype)


def _bounds(space: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Which values have a low and a high bound, and those bounds, with 0 for none."""
    has_low, has_high = space.low > -_NO_BOUND, space.high < _NO_BOUND
    return has_low, has_high, np.where(has_low, space.low, 0), np.where(has_high, space.high, 0)


@np.errstate(over="ignore")
def _inner_bounds(space: Box, computed: np.dtype, given: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The bounds, rounded inwards to values that both dtypes hold: float32(0.1) is above 0.1."""
    low, high = space.low, space.high
    if np.issubdtype(given, np.integer):
        low, high = np.maximum(low, np.iinfo(given).min), np.minimum(high, np.iinfo(given).max)
    elif np.issubdtype(given, np.floating) and given.itemsize < computed.itemsize:
        computed = given
    near_low, near_high = low.astype(computed), high.astype(computed)
    return (
        np.where(near_low < low, np.nextafter(near_low, np.inf), near_low),
        np.where(near_high > high, np.nextafter(near_high, -np.inf), near_high),
    )
