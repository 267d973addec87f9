import json

import numpy as np

from jaxes.envs.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Packed
from jaxes.storage.spaces import StoredSpaces, spaces_from_json, spaces_to_json


def contents(space):
    if isinstance(space, dict):
        return [(key, contents(part)) for key, part in space.items()]
    if isinstance(space, tuple):
        return tuple(map(contents, space))
    if isinstance(space, Box | Discrete):
        return type(space), contents(vars(space))
    return space.tolist() if isinstance(space, np.ndarray) else space


def test_every_kind_of_space_comes_back_exactly_from_strict_json():
    seen = {
        "z": Box([-np.inf, 0.1], [1 / 3, np.inf], dtype=np.float64),
        7: (Box(0, 255, (84, 84, 4), np.uint8), Discrete(3, -1), Box(0, 1, ())),
    }
    choices = MultiDiscrete([[2, 3]], np.array([[1, 5]]), np.dtype(np.int64))
    acts = Packed((choices, MultiBinary(2, np.dtype(np.int8))))
    text = json.dumps(spaces_to_json(StoredSpaces("e", seen, acts)), allow_nan=False)
    assert len(text) < 1000
    back = spaces_from_json("e", json.loads(text))
    assert contents((back.observation_space, back.action_space)) == contents((seen, acts))
