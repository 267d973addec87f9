"""Read and write windows of an array, at positions that may be known only at run time."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxes.compiler.ir import BOOL, I32, Collection, Node
from jaxes.compiler.lowering.interpreter import Site
from jaxes.compiler.lowering.values import Stored, Value, Vast, strided

# Choosing among this few elements is faster than storing them and gathering one back.
_MOST_CHOICES = 8
_MOST_WRITE_CHOICES = 1000
Start = list[Node | None]  # a window's corner on each of the operand's axes; None is 0
# How a write combines the old value with the new: an operation's name, a function, or not at all.
type Merge = str | Callable[[Node, Node], Node] | None


class Window(NamedTuple):
    start: Start  # moved so that the window lies inside the operand
    inside: Node  # whether it did without being moved

    def anywhere(self) -> "Window":
        """The window counted as inside, for operations that clamp an index and do not drop it."""
        return Window(self.start, self.inside.like(True))


def place_window(
    site: Site, corner: dict[int, Node], shape: Sequence[int], sizes: Sequence[int]
) -> Window:
    start: Start = [None] * len(shape)
    inside = site.graph.const(True, BOOL)
    for axis, index in corner.items():
        last = min(shape[axis] - sizes[axis], np.iinfo(index.dtype).max)
        moved = index.clamp(0, last) if last else index.like(0)
        start[axis], inside = moved.to(I32), inside & moved.eq(index)
    return Window(start, inside)


def _positions(
    start: Start, within: Sequence[int], shape: Sequence[int], sizes: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], list[Node]]]:
    """Each place where one element of a window could be, with the tests for its being there."""
    options: list[list[tuple[int, list[Node]]]] = []
    for index, i, length, size in zip(start, within, shape, sizes, strict=True):
        if index is None or index.op == "const":
            options.append([(i + (0 if index is None else int(index.attr)), [])])
        else:
            options.append([(i + k, [index.eq(k)]) for k in range(length - size + 1)])
    for choice in itertools.product(*options):
        yield tuple(i for i, _ in choice), [test for _, tests in choice for test in tests]


def _choices(start: Start, shape: Sequence[int], sizes: Sequence[int]) -> int:
    """How many places `_positions` gives."""
    return math.prod(
        length - size + 1
        for index, length, size in zip(start, shape, sizes, strict=True)
        if index is not None and index.op != "const"
    )


def _all(tests: list[Node]) -> Node:
    return functools.reduce(Node.__and__, tests)


def reader(x: Value, sizes: Sequence[int]) -> Callable[[Start, Sequence[int]], Node]:
    """A function that reads one element of a window of `x`, given its corner and place in it."""
    memory, known = functools.cache(lambda: strided(x)), _identities(x)

    def read(start: Start, within: Sequence[int]) -> Node:
        if _choices(start, x.shape, sizes) > _MOST_CHOICES or isinstance(x, Vast):
            reach = tuple(
                slice(i, i + 1 + (0 if index is None else length - size))
                for index, i, length, size in zip(start, within, x.shape, sizes, strict=True)
            )
            # A model often has one value for all its parts, such as every contact's friction.
            if known is None or (known[reach] != known[tuple(within)]).any():
                return memory().read(start, within)
            return _element(x, tuple(within))
        places = list(_positions(start, within, x.shape, sizes))
        found = _element(x, places[0][0])
        for place, tests in places[1:]:
            found = _all(tests).choose(_element(x, place), found)
        return found

    return read


def _identities(x: Value) -> np.ndarray | None:
    """Numbers that are equal where elements are, unless they are known only at run time."""
    if isinstance(x, np.ndarray):
        return np.reshape([node.id for node in x.flat], x.shape)
    if x.array.op == "data":
        return np.frombuffer(x.array.attr[1], f"u{x.array.dtype.itemsize}")[x.offsets]
    return None


def _element(x: Value, place: tuple[int, ...]) -> Node:
    if isinstance(x, np.ndarray):
        return x[place]
    return x.array.graph.load(x.array, int(x.offsets[place]))


class Write(NamedTuple):
    window: Window
    within: Sequence[int]
    value: Node

    def place(self, shape: Sequence[int]) -> Node:
        """Its position among the array's elements in order; if it is outside, their number."""
        corner = self.value.graph.const(0, I32)
        for index, length in zip(self.window.start, shape, strict=True):
            corner = corner * length + (0 if index is None else index)
        offset = int(np.ravel_multi_index(self.within, tuple(shape)))
        return self.window.inside.choose(corner + offset, math.prod(shape))


def written(x: np.ndarray, writes: list[Write], sizes: Sequence[int], merge: Merge) -> Value:
    """`x` after `writes`, in order. Each becomes a select at every place that it could reach."""
    choices = sum(_choices(write.window.start, x.shape, sizes) for write in writes)
    if not callable(merge) and choices > _MOST_WRITE_CHOICES + 2 * x.size + 4 * len(writes):
        return _written_in_memory(x, writes, merge)
    result = x.copy()
    for window, within, value in writes:
        for place, tests in _positions(window.start, within, x.shape, sizes):
            old, new = result[place], value
            if merge:
                new = merge(old, value) if callable(merge) else old.apply(merge, value)
            result[place] = _all([window.inside, *tests]).choose(new, old)
    return result


def _written_in_memory(x: np.ndarray, writes: list[Write], merge: str | None) -> Value:
    """`written` as a loop of stores. Those that fall outside go to a spare element at the end."""
    graph, places = writes[0].value.graph, [write.place(x.shape) for write in writes]
    targets, values = graph.table(places), graph.table([write.value for write in writes])

    def body(i: Node, _: list[Node]) -> tuple[list[Node], list[Collection]]:
        target, value = graph.load(targets, 0, i), graph.load(values, 0, i)
        return [], [Collection(x.size + 1, target, [value], [*x.flat, x.flat[0]], merge)]

    _, (array,) = graph.repeat(len(writes), [], body)
    return Stored.whole(array, x.shape)
