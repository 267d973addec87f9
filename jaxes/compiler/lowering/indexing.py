"""Rules for reads and writes at positions that may be known only at run time."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.lax import GatherScatterMode

from jaxes.compiler.ir import BOOL, I32, Node
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.values import Value, elements, from_nodes, rearranged, strided

# Choosing among this few elements is faster than storing them and gathering one back.
_MOST_CHOICES = 8
Start = list[Node | None]  # a window's corner on each of the operand's axes; None is 0


class _Window(NamedTuple):
    start: Start  # moved so that the window lies inside the operand
    inside: Node  # whether it did without being moved


def _place(
    site: Site, corner: dict[int, Node], shape: Sequence[int], sizes: Sequence[int]
) -> _Window:
    start: Start = [None] * len(shape)
    inside = site.graph.const(True, BOOL)
    for axis, index in corner.items():
        last = min(shape[axis] - sizes[axis], np.iinfo(index.dtype).max)
        moved = index.clamp(0, last) if last else index.like(0)
        start[axis], inside = moved.to(I32), inside & moved.eq(index)
    return _Window(start, inside)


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


def _all(first: Node, tests: list[Node]) -> Node:
    for test in tests:
        first &= test
    return first


def _reader(site: Site, x: Value, sizes: Sequence[int]) -> Callable[[Start, Sequence[int]], Node]:
    memory = []

    def read(start: Start, within: Sequence[int]) -> Node:
        places = list(
            itertools.islice(_positions(start, within, x.shape, sizes), _MOST_CHOICES + 1)
        )
        if len(places) > _MOST_CHOICES:
            if not memory:
                memory.append(strided(x))
            return memory[0].read(start, within)
        found = _element(x, places[0][0])
        for place, tests in places[1:]:
            found = _all(tests[0], tests[1:]).choose(_element(x, place), found)
        return found

    return read


def _element(x: Value, place: tuple[int, ...]) -> Node:
    return (
        x[place]
        if isinstance(x, np.ndarray)
        else x.array.graph.load(x.array, int(x.offsets[place]))
    )


def _write(
    target: np.ndarray,
    window: _Window,
    within: Sequence[int],
    sizes: Sequence[int],
    combine: Callable[[Node], Node],
) -> None:
    for place, tests in _positions(window.start, within, target.shape, sizes):
        here = _all(window.inside, tests)
        target[place] = here.choose(combine(target[place]), target[place])


def _replace_with(new: Node) -> Callable[[Node], Node]:
    return lambda old: new


@rule("dynamic_slice", takes_stored=True)
def _dynamic_slice(site: Site, x: Value, *corner: Value, slice_sizes: Any) -> Value:
    start = _place(
        site, dict(enumerate(elements(i)[()] for i in corner)), x.shape, slice_sizes
    ).start
    known = [int(i.attr) for i in start if i is not None and i.op == "const"]
    if len(known) == len(start):
        window = tuple(slice(i, i + size) for i, size in zip(known, slice_sizes, strict=True))
        return rearranged(x, lambda array: array[window])
    read = _reader(site, x, slice_sizes)
    return from_nodes((read(start, within) for within in np.ndindex(site.shape)), site.shape)


@rule("dynamic_update_slice")
def _dynamic_update_slice(
    site: Site, x: np.ndarray, update: np.ndarray, *corner: np.ndarray
) -> Value:
    start = _place(site, dict(enumerate(i[()] for i in corner)), x.shape, update.shape).start
    window, result = _Window(start, site.graph.const(True, BOOL)), x.copy()
    for within, new in np.ndenumerate(update):
        _write(result, window, within, update.shape, _replace_with(new))
    return result


class _Layout(NamedTuple):
    """XLA's dimension numbers, which gather and scatter spell differently."""

    window_axes: Sequence[int]  # of the result or the updates
    dropped: Sequence[int]  # operand axes with a window of 1, which the result lacks
    indexed: Sequence[int]  # the operand axis of each index component
    operand_batch: Sequence[int]
    indices_batch: Sequence[int]

    def kept_axes(self, rank: int) -> list[int]:
        return [a for a in range(rank) if a not in self.dropped and a not in self.operand_batch]

    def walk(
        self, site: Site, shape: Any, operand: Any, sizes: Any, indices: np.ndarray
    ) -> Iterator[tuple[tuple[int, ...], _Window, list[int]]]:
        """For each element of the result or updates: its window, and its place within that."""
        kept, windows = self.kept_axes(len(operand)), dict[tuple[int, ...], _Window]()
        for position in np.ndindex(shape):
            batch = tuple(i for axis, i in enumerate(position) if axis not in self.window_axes)
            if batch not in windows:
                corner = dict(zip(self.indexed, indices[batch], strict=True))
                windows[batch] = _place(site, corner, operand, sizes)
            within = [0] * len(operand)
            for axis, source in zip(kept, self.window_axes, strict=True):
                within[axis] = position[source]
            for axis, source in zip(self.operand_batch, self.indices_batch, strict=True):
                within[axis] = batch[source]
            yield position, windows[batch], within


@rule("gather", takes_stored=True)
def _gather(
    site: Site,
    x: Value,
    indices: Value,
    *,
    dimension_numbers: Any,
    slice_sizes: Any,
    mode: Any,
    fill_value: Any,
    **params: Any,
) -> Value:
    read, found = _reader(site, x, slice_sizes), []
    walk = _Layout(*dimension_numbers).walk(
        site, site.shape, x.shape, slice_sizes, elements(indices)
    )
    for _, window, within in walk:
        node = read(window.start, within)
        if mode == GatherScatterMode.FILL_OR_DROP and site.dtype == site.outputs[0].dtype:
            node = window.inside.choose(node, fill_value)
        found.append(node)
    return from_nodes(found, site.shape)


@rule("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
def _scatter(
    site: Site,
    x: np.ndarray,
    indices: np.ndarray,
    updates: np.ndarray,
    *,
    dimension_numbers: Any,
    update_jaxpr: Any,
    mode: Any,
    **params: Any,
) -> Value:
    layout, sizes, result = _Layout(*dimension_numbers), [1] * x.ndim, x.copy()
    for axis, source in zip(layout.kept_axes(x.ndim), layout.window_axes, strict=True):
        sizes[axis] = updates.shape[source]

    def combiner(new: Node) -> Callable[[Node], Node]:
        if update_jaxpr is None:
            return _replace_with(new)
        return lambda old: elements(site.call(update_jaxpr, [elements(old), elements(new)])[0])[()]

    for position, window, within in layout.walk(site, updates.shape, x.shape, sizes, indices):
        if mode == GatherScatterMode.CLIP:
            window = window._replace(inside=window.inside.like(True))
        _write(result, window, within, sizes, combiner(updates[position]))
    return result
