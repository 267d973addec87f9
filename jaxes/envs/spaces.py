"""What observations and actions can be."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np


@dataclass(frozen=True, eq=False)
class Box:
    """Arrays between `low` and `high`, which have the arrays' shape and may be infinite."""

    low: np.ndarray
    high: np.ndarray
    dtype: np.dtype

    @classmethod
    def of(cls, low: Any, high: Any, shape: tuple[int, ...], dtype: Any = np.float32) -> "Box":
        low, high = (np.broadcast_to(np.asarray(x, np.float64), shape) for x in (low, high))
        return cls(low, high, np.dtype(dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape


@dataclass(frozen=True)
class Discrete:
    """The integers from 0 to `n` - 1."""

    n: int


# A Box, a Discrete, or a dict or tuple of spaces, with the structure of one observation.
Space: TypeAlias = Any
