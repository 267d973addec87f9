"""An environment's spaces as JSON, so that an agent can be loaded without the environment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxes.envs.protocol import BaseEnv
from jaxes.envs.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Packed, Space


@dataclass(frozen=True, repr=False)
class StoredSpaces(BaseEnv):
    """All that a policy needs of an environment. It cannot be played."""

    name: str
    observation_space: Space
    action_space: Space

    def with_max_steps(self, max_steps: int) -> "StoredSpaces":
        return self


def spaces_to_json(env: BaseEnv) -> dict[str, Any]:
    return {"observation": _to_json(env.observation_space), "action": _to_json(env.action_space)}


def spaces_from_json(name: str, stored: dict[str, Any]) -> StoredSpaces:
    return StoredSpaces(name, _from_json(stored["observation"]), _from_json(stored["action"]))


def _to_json(space: Space) -> dict[str, Any]:
    if isinstance(space, dict):  # as pairs, since a key may be a number
        return {"dict": [[key, _to_json(part)] for key, part in space.items()]}
    if isinstance(space, tuple | list):
        return {"tuple": [_to_json(part) for part in space]}
    if isinstance(space, Packed):
        return {"packed": _to_json(space.parts)}
    fields: dict[str, Any]
    if isinstance(space, Discrete):
        fields = {"discrete": int(space.n), "start": int(space.start)}
    elif isinstance(space, MultiBinary):
        fields = {"bits": list(space.shape)}
    elif isinstance(space, MultiDiscrete):
        fields = {"choices": space.nvec.tolist(), "start": space.low.astype(int).tolist()}
    else:
        fields = {"box": list(space.shape), "dtype": space.dtype.name}
        fields |= {"low": _bound(space.low), "high": _bound(space.high)}
    stock = space.stock_dtype
    return fields | {"stock_dtype": None if stock is None else np.dtype(stock).name}


def _from_json(stored: dict[str, Any]) -> Space:
    name = stored.get("stock_dtype")
    stock = None if name is None else np.dtype(name)
    match stored:
        case {"dict": pairs}:
            return {key: _from_json(part) for key, part in pairs}
        case {"tuple": parts}:
            return tuple(map(_from_json, parts))
        case {"packed": parts}:
            return Packed(_from_json(parts))
        case {"discrete": n, "start": start}:
            return Discrete(n, start, stock)
        case {"bits": shape}:
            return MultiBinary(tuple(shape), stock)
        case {"choices": nvec, "start": start}:
            return MultiDiscrete(nvec, np.array(start), stock)
    return Box(stored["low"], stored["high"], tuple(stored["box"]), stored["dtype"], stock)


def _bound(values: np.ndarray) -> Any:
    """As text, since JSON has no infinity; and only once if all are equal, as an image's are."""
    same = values.size and (values == values.flat[0]).all()
    return np.asarray(values.flat[0] if same else values).astype(str).tolist()
