"""Conversions of spaces, observations and actions between gymnasium and jaxes."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from jaxes.envs.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Packed, Space
from jaxes.errors import JaxesError
from jaxes.host.env import Leaves


def observation_space(space: spaces.Space) -> Space:
    """A Discrete space that does not start at 0 becomes a Box, so that values pass unchanged."""

    def convert(part: Any) -> Box | Discrete:
        plain = isinstance(part, spaces.Discrete) and not part.start
        return Discrete(int(part.n)) if plain else _as_box(part)

    return jax.tree.map(convert, _nested(space))


def action_space(space: spaces.Space) -> Box | Discrete:
    """The space of the one array that carries an action to the simulator."""

    def convert(part: Any) -> Box | Discrete:
        if isinstance(part, spaces.Discrete):
            return Discrete(int(part.n), int(part.start), part.dtype)
        if isinstance(part, spaces.MultiDiscrete):
            return MultiDiscrete(part.nvec, part.start, part.dtype)
        if isinstance(part, spaces.MultiBinary):
            return MultiBinary(part.shape, part.dtype)
        box = _as_box(part)
        return Box(box.low, box.high, box.shape, box.dtype, part.dtype)

    parts = jax.tree.map(convert, _nested(space))
    is_plain = isinstance(parts, Box) or (isinstance(parts, Discrete) and not parts.start)
    return parts if is_plain else Packed(parts)


def to_actions(space: spaces.Space, actions: np.ndarray) -> Sequence[Any]:
    """Actions of `action_space(space)`, [slot, ...], as the simulator takes them."""
    if isinstance(space, spaces.Discrete):
        return (actions + space.start).tolist()
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return list(_cast(space, actions))
    parts, structure = jax.tree.flatten(_nested(space))
    ends = np.cumsum([math.prod(part.shape) for part in parts])
    columns = map(_cast, parts, np.split(actions, ends[:-1], axis=1))
    return [structure.unflatten(row) for row in zip(*columns, strict=True)]


def to_leaves(space: spaces.Space, observations: Sequence[Any]) -> Leaves:
    """Stack observations, in the order of `jax.tree.leaves(observation_space(space))`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = sorted(space.spaces) if isinstance(space, spaces.Dict) else range(len(space))
        return [x for key in keys for x in to_leaves(space[key], [o[key] for o in observations])]
    stacked = np.array(observations)
    if stacked.shape[1:] != space.shape:
        raise JaxesError(
            f"an observation has the shape {stacked.shape[1:]}, and its space has {space.shape}"
        )
    return [stacked]


def blank(space: Space, count: int) -> Leaves:
    """Zeros for `count` values of one of our spaces."""
    return [np.zeros((count, *part.shape), part.dtype) for part in jax.tree.leaves(space)]


def _cast(space: Any, actions: np.ndarray) -> np.ndarray:
    actions = actions.astype(space.dtype).reshape(len(actions), *space.shape)
    # A float64 box can be so narrow that it holds no float32.
    return actions.clip(space.low, space.high) if space.dtype == np.float64 else actions


def _nested(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _nested(part) for name, part in space.items()}
    return tuple(map(_nested, space)) if isinstance(space, spaces.Tuple) else space


def _as_box(space: Any) -> Box:
    low: Any
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = space.start
        high = low + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise JaxesError(
            f"cannot use a {type(space).__name__} space, which has no fixed shape; "
            "wrap the environment so that it has Box, Discrete or Dict spaces"
        )
    return Box(low, high, np.shape(low), jax.dtypes.canonicalize_dtype(space.dtype))
