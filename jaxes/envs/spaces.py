"""The spaces of observations and actions."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.errors import JaxesError, check_count


class Box:
    """Arrays between `low` and `high`, which may be infinite. They are broadcast to `shape`.

    `stock_dtype` is set for a simulator outside JAX, which takes NumPy values of that type.
    """

    def __init__(
        self,
        low: Any,
        high: Any,
        shape: tuple[int, ...] | None = None,
        dtype: Any = np.float32,
        stock_dtype: np.dtype | None = None,
    ) -> None:
        bounds = [np.asarray(bound, np.float64) for bound in (low, high)]
        try:
            shape = np.broadcast(*bounds).shape if shape is None else shape
            self.low, self.high = (np.broadcast_to(bound, shape) for bound in bounds)
        except (TypeError, ValueError):
            raise JaxesError(
                f"a Box's bounds have the shapes {bounds[0].shape} and {bounds[1].shape}, "
                f"which do not fit the shape {shape}"
            ) from None
        if (self.low > self.high).any():
            raise JaxesError("a Box's low bound is above its high bound; swap them")
        self.shape, self.dtype, self.stock_dtype = self.low.shape, np.dtype(dtype), stock_dtype

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.low}, {self.high}, {self.shape}, {self.dtype})"


@dataclass(frozen=True)
class Discrete:
    """The `n` integers from `start`. For `stock_dtype`, see `Box`."""

    n: int
    start: int = 0
    stock_dtype: np.dtype | None = None
    shape: ClassVar[tuple[int, ...]] = ()
    dtype: ClassVar[np.dtype] = np.dtype(np.int32)

    def __post_init__(self) -> None:
        check_count("the n of a Discrete space", self.n)


class MultiDiscrete(Box):
    """An array of choices, each among its `nvec` integers from `start`."""

    def __init__(self, nvec: Any, start: Any = 0, stock_dtype: np.dtype | None = None) -> None:
        self.nvec = np.asarray(nvec)
        for n in self.nvec.flat:
            check_count("each number in nvec", n)
        super().__init__(start, start + self.nvec - 1, None, np.int32, stock_dtype)


class MultiBinary(MultiDiscrete):
    """An array of zeros and ones."""

    def __init__(self, shape: int | tuple[int, ...], stock_dtype: np.dtype | None = None) -> None:
        super().__init__(np.full(shape, 2), 0, stock_dtype)


class Packed(Box):
    """The actions of the space `parts`, in the one array that is sent to a worker process.

    The parts of a dict or tuple are laid end to end. A lone `Discrete` is counted from zero.
    """

    def __init__(self, parts: "Space") -> None:
        self.parts = parts
        if isinstance(parts, Discrete):
            super().__init__(0, parts.n - 1, (), np.int32)
        else:
            boxes = [as_box(part) for part in jax.tree.leaves(parts)]
            low = np.concatenate([box.low.ravel() for box in boxes])
            super().__init__(low, np.concatenate([box.high.ravel() for box in boxes]))

    def pack(self, action: Any) -> jax.Array:
        if isinstance(self.parts, Discrete):
            return action - self.parts.start
        return jnp.concatenate([x.ravel().astype(self.dtype) for x in jax.tree.leaves(action)])

    def unpack(self, packed: jax.Array) -> Any:
        if isinstance(self.parts, Discrete):
            return packed + self.parts.start
        parts, structure = jax.tree.flatten(self.parts)
        ends = np.cumsum([np.prod(part.shape, dtype=int) for part in parts])
        pairs = zip(jnp.split(packed, ends[:-1]), parts, strict=True)
        return structure.unflatten(x.reshape(part.shape).astype(part.dtype) for x, part in pairs)


# One of the classes above, or a dict or tuple of spaces.
type Space = Any


def as_box(space: Box | Discrete) -> Box:
    """The plain `Box` that holds the same values."""
    if isinstance(space, Discrete):
        return Box(space.start, space.start + space.n - 1, (), space.dtype, space.stock_dtype)
    return Box(space.low, space.high, space.shape, space.dtype, space.stock_dtype)


def zeros(space: Space) -> Any:
    """Zeros with the structure, shapes and dtypes of one value of `space`."""
    return jax.tree.map(lambda part: jnp.zeros(part.shape, part.dtype), space)
