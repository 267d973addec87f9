"""Rules for dynamic slices, gather and scatter."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.lax import GatherScatterMode

from jaxes.compiler.ir import BOOL
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.maps import is_map, with_cell
from jaxes.compiler.lowering.values import Value, elements, flatten, from_nodes, sliced
from jaxes.compiler.lowering.windows import Merge, Window, Write, place_window, reader, written
from jaxes.trees import is_key


@rule("dynamic_slice", takes_stored=True)
def _dynamic_slice(site: Site, x: Value, *corner: Value, slice_sizes: Any) -> Value:
    start = place_window(site, dict(enumerate(flatten(corner))), x.shape, slice_sizes).start
    known = [int(i.attr) for i in start if i is not None and i.op == "const"]
    if len(known) == len(start):
        window = tuple(slice(i, i + size) for i, size in zip(known, slice_sizes, strict=True))
        return sliced(x, window)
    read = reader(x, slice_sizes)
    return from_nodes((read(start, within) for within in np.ndindex(site.shape)), site.shape)


@rule("dynamic_update_slice")
def _dynamic_update_slice(
    site: Site, x: np.ndarray, update: np.ndarray, *corner: np.ndarray
) -> Value:
    window = place_window(site, dict(enumerate(flatten(corner))), x.shape, update.shape).anywhere()
    writes = [Write(window, within, value) for within, value in np.ndenumerate(update)]
    return written(x, writes, update.shape, None)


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
    ) -> Iterator[tuple[tuple[int, ...], Window, list[int]]]:
        """For each element of the result or updates: its window, and its place within that."""
        kept, windows = self.kept_axes(len(operand)), dict[tuple[int, ...], Window]()
        for position in np.ndindex(shape):
            batch = tuple(i for axis, i in enumerate(position) if axis not in self.window_axes)
            if batch not in windows:
                corner = dict(zip(self.indexed, indices[batch], strict=True))
                windows[batch] = place_window(site, corner, operand, sizes)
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
) -> Value:
    read, found = reader(x, slice_sizes), []
    walk = _Layout(*dimension_numbers).walk(
        site, site.shape, x.shape, slice_sizes, elements(indices)
    )
    for _, window, within in walk:
        node = read(window.start, within)
        if mode == GatherScatterMode.FILL_OR_DROP and not is_key(site.outputs[0]):
            node = window.inside.choose(node, fill_value)
        found.append(node)
    return from_nodes(found, site.shape)


def _scatter(
    merge: Merge,
    site: Site,
    x: Value,
    indices: Value,
    updates: Value,
    *,
    dimension_numbers: Any,
    update_jaxpr: Any,
    mode: Any,
) -> Value:
    indices, updates, rank = elements(indices), elements(updates), len(x.shape)
    if merge is None and update_jaxpr is not None:
        merge = lambda old, new: site.combiner(update_jaxpr)([old], [new])[0]  # noqa: E731
    elif merge is not None and site.dtype == BOOL:
        merge = "and" if merge in ("mul", "min") else "or"
    layout, sizes = _Layout(*dimension_numbers), [1] * rank
    for axis, source in zip(layout.kept_axes(rank), layout.window_axes, strict=True):
        sizes[axis] = updates.shape[source]
    writes = [
        Write(window.anywhere() if mode == GatherScatterMode.CLIP else window, within, updates[at])
        for at, window, within in layout.walk(site, updates.shape, x.shape, sizes, indices)
    ]
    if is_map(site.outputs[0]) and len(writes) == 1 and merge is None:
        return with_cell(x, writes[0].place(x.shape), writes[0].value)
    return written(elements(x), writes, sizes, merge)


rule("scatter", takes_stored=True, ignores="update_consts")(functools.partial(_scatter, None))
for _merge in ("add", "sub", "mul", "min", "max"):
    rule(f"scatter-{_merge}", ignores="update_consts")(functools.partial(_scatter, _merge))
