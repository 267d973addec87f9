"""From an environment's observation to a network's inputs."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs.spaces import Box, Discrete, Space
from jaxes.errors import JaxesError, check_choice
from jaxes.policies.statistics import RunningStats

_FEW_CHANNELS = 4


def with_keys(space: Space, keys: Sequence[str]) -> Space:
    """The part of a Dict space that `keys` name."""
    if not isinstance(space, dict):
        raise JaxesError(
            f"the observation is not a Dict, so it has no key {keys[0]!r}; "
            "leave out policy_obs and critic_obs"
        )
    for key in keys:
        check_choice("observation key", key, map(str, space))
    return {key: part for key, part in space.items() if str(key) in keys}


def without_privileged(space: Space) -> Space:
    """`space` without the keys that start with "privileged", at any depth."""
    if isinstance(space, dict):
        public = (key for key in space if not str(key).startswith("privileged"))
        return {key: without_privileged(space[key]) for key in public}
    return tuple(map(without_privileged, space)) if isinstance(space, tuple) else space


def pick(space: Space, obs: Any) -> Any:
    """The parts of `obs` that `space` has, in plain dicts and tuples."""
    if isinstance(space, dict):
        missing = [key for key in space if not isinstance(obs, Mapping) or key not in obs]
        if missing:
            raise JaxesError(f"the observation must be a dict with the key {missing[0]!r}")
        return {key: pick(part, obs[key]) for key, part in space.items()}
    return tuple(map(pick, space, obs)) if isinstance(space, tuple) else obs


def measured(space: Space, obs: Any) -> list[jax.Array]:
    """The Box parts of an observation, as floats. Statistics are kept of these."""
    parts = jax.tree.leaves(space), jax.tree.structure(space).flatten_up_to(pick(space, obs))
    return [_encode(part, x) for part, x in zip(*parts, strict=True) if isinstance(part, Box)]


def to_inputs(whole: Space, seen: Space, stats: RunningStats | None, obs: Any) -> Any:
    """The `seen` parts of `obs`: Discrete ones one-hot, and Box ones standardised.

    `stats` are those of the `whole` space, so that a policy and its critic can share them.
    """
    encoded = jax.tree.map(_encode, seen, pick(seen, obs))
    if stats is None:
        return encoded
    count = itertools.count()
    places = jax.tree.map(lambda part: next(count) if isinstance(part, Box) else -1, whole)
    if next(count) != len(stats.mean):
        raise JaxesError("the statistics are of other observations than this environment's")
    return jax.tree.map(
        lambda x, place: x if place < 0 else stats.of_part(place).normalize(x),
        encoded,
        pick(seen, places),
    )


def channels_last(x: jax.Array) -> jax.Array:
    """An image, or a stack of images, as [height, width, channel]. Other arrays are unchanged."""
    if x.ndim == 4:
        return jnp.concatenate([channels_last(frame) for frame in x], axis=-1)
    if x.ndim != 3:
        return x
    # The middle axis is a side in both layouts, and the other side is the end of nearer size.
    first, side, last = x.shape
    first_differs_more = abs(math.log(first / side)) > abs(math.log(last / side))
    few_first = first <= _FEW_CHANNELS < min(side, last)
    if few_first or (first_differs_more and (first < last or side == last)):
        return jnp.moveaxis(x, 0, -1)
    return x


def _encode(space: Box | Discrete, x: Any) -> jax.Array:
    x = jnp.asarray(x)
    if x.shape != space.shape:
        raise JaxesError(
            f"the policy takes one observation of shape {space.shape}, not {x.shape}; "
            "use jax.vmap for a batch"
        )
    if isinstance(space, Discrete):
        return jax.nn.one_hot(x - space.start, space.n)
    is_bytes = space.dtype == np.uint8 and (space.high == 255).all()  # pixels run from 0 to 1
    return x.astype(float) / 255 if is_bytes else x.astype(float)
