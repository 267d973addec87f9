"""A JAX array while it is being lowered: a numpy array of nodes, or a view of memory."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxes.compiler.failure import FuseError
from jaxes.compiler.ir import F32, U64, Graph, Node
from jaxes.trees import is_key

LARGEST_ARRAY = 2**22


class Stored:
    """Elements of an IR array, at `offsets`. They become nodes only if something needs them."""

    def __init__(self, array: Node, offsets: np.ndarray) -> None:
        self.array, self._offsets, self.shape = array, offsets, offsets.shape

    @staticmethod
    def whole(array: Node, shape: Sequence[int]) -> "Stored":
        if math.prod(shape) > LARGEST_ARRAY:
            return Vast(array, shape)
        return Stored(array, np.arange(math.prod(shape)).reshape(shape))

    @property
    def offsets(self) -> np.ndarray:
        return self._offsets


class Vast(Stored):
    """A whole array with too many elements to list, such as a data set. It can only be indexed."""

    def __init__(self, array: Node, shape: Sequence[int]) -> None:
        self.array, self.shape = array, tuple(shape)

    @property
    def offsets(self) -> np.ndarray:
        raise FuseError(f"an array of shape {self.shape} is too large for anything but indexing")


type Value = np.ndarray | Stored


class Strided(NamedTuple):
    """An array that can be read at positions computed at run time."""

    array: Node
    offset: int
    strides: tuple[int, ...]

    def read(self, start: Sequence[Node | None], within: Sequence[int]) -> Node:
        """The element at `start + within`, axis by axis."""
        index = None
        for position, stride in zip(start, self.strides, strict=True):
            if position is not None:
                index = position * stride if index is None else index + position * stride
        offset = self.offset + sum(i * s for i, s in zip(within, self.strides, strict=True))
        return self.array.graph.load(self.array, int(offset), index)


def scalar_type(aval: Any) -> np.dtype:
    """A threefry key is carried as one 64-bit word, and a float16 as a float32."""
    if is_key(aval) and str(aval.dtype) == "key<fry>":
        return U64
    if str(aval.dtype) == "float16":
        return F32
    if str(aval.dtype) in ("float32", "float64") or getattr(aval.dtype, "kind", "") in list("biu"):
        return np.dtype(aval.dtype)
    raise FuseError(f"the type {aval.dtype} is not supported")


def from_nodes(nodes: Iterable[Node], shape: Sequence[int]) -> np.ndarray:
    return np.fromiter(nodes, object, math.prod(shape)).reshape(shape)


def constant(graph: Graph, value: Any, aval: Any) -> Value:
    dtype = scalar_type(aval)
    if is_key(aval):
        with jax.ensure_compile_time_eval():
            words = np.asarray(jax.random.key_data(value)).astype(U64)
        value = words[..., 0] << U64.type(32) | words[..., 1]
    return Stored.whole(graph.data(np.asarray(value).astype(dtype)), aval.shape)


def elements(value: Value | Node) -> np.ndarray:
    if isinstance(value, Node):
        return from_nodes([value], ())
    if isinstance(value, np.ndarray):
        return value
    graph = value.array.graph
    graph.spend(value.offsets.size)
    loads = (graph.load(value.array, offset) for offset in value.offsets.ravel().tolist())
    return from_nodes(loads, value.shape)


def flatten(values: Iterable[Value]) -> list[Node]:
    return [node for value in values for node in elements(value).flat]


def unflatten(nodes: Sequence[Node], likes: Iterable[Any]) -> list[Value]:
    """The inverse of `flatten`, with the shapes of `likes`."""
    remaining = iter(nodes)
    return [from_nodes(remaining, like.shape) for like in likes]


def rearranged(value: Value, move: Callable[[np.ndarray], Any]) -> Value:
    """Apply a numpy function that moves elements without reading them."""
    if isinstance(value, Stored):
        return Stored(value.array, np.asarray(move(value.offsets)))
    return elements(move(value))


def sliced(value: Value, window: tuple[slice, ...]) -> Value:
    if not isinstance(value, Vast):
        return rearranged(value, lambda array: array[window])
    axes = (np.arange(*part.indices(size)) for part, size in zip(window, value.shape, strict=True))
    return Stored(value.array, np.asarray(np.ravel_multi_index(np.ix_(*axes), value.shape)))


def each(f: Callable[..., Any], *values: Value, outputs: int = 1) -> Any:
    """Apply `f` to nodes, element by element, with broadcasting."""
    results = np.frompyfunc(f, len(values), outputs)(*map(elements, values))
    return elements(results) if outputs == 1 else [elements(result) for result in results]


def strided(value: Value) -> Strided:
    """`value` in memory: where it already lies if that is evenly spaced, or else in a new table."""
    if isinstance(value, Vast):
        strides = (math.prod(value.shape[axis + 1 :]) for axis in range(len(value.shape)))
        return Strided(value.array, 0, tuple(strides))
    stored = value if isinstance(value, Stored) else as_stored(value)
    if stored is not None and (found := evenly_spaced(stored)) is not None:
        return found
    # An axis that only repeats its values is stored once.
    steps = (value.offsets if isinstance(value, Stored) else value).strides
    distinct = rearranged(value, lambda x: x[tuple(slice(None if step else 1) for step in steps)])
    nodes = flatten([distinct])
    table = Stored.whole(nodes[0].graph.table(nodes), distinct.shape)
    packed = evenly_spaced(Stored(table.array, np.broadcast_to(table.offsets, value.shape)))
    assert packed is not None
    return packed


def as_stored(value: np.ndarray) -> Stored | None:
    source = value.flat[0].args[:1]
    if all(x.op == "load" and len(x.args) == 1 and x.args[0] is source[0] for x in value.flat):
        return Stored(source[0], np.reshape([x.attr for x in value.flat], value.shape))
    return None


def evenly_spaced(stored: Stored) -> Strided | None:
    offsets, rank = stored.offsets, stored.offsets.ndim
    origin = int(offsets.flat[0])
    steps = np.eye(rank, dtype=int) * (np.array(offsets.shape, int) > 1)
    strides = tuple(int(offsets[tuple(step)]) - origin for step in steps)
    grids: Any = np.indices(offsets.shape, sparse=True)
    expected = origin + sum(grid * stride for grid, stride in zip(grids, strides, strict=True))
    return Strided(stored.array, origin, strides) if (offsets == expected).all() else None
