"""Rules for sliding windows: convolution and pooling."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxes.compiler.failure import FuseError
from jaxes.compiler.ir import I32, Node
from jaxes.compiler.lowering.elementwise import add, maximum, minimum
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.products import (
    MOST_UNROLLED_PRODUCTS,
    looped_product,
    promoted,
    unrolled_product,
)
from jaxes.compiler.lowering.reductions import Combine, extreme, pairwise, reduced
from jaxes.compiler.lowering.structural import pad
from jaxes.compiler.lowering.values import (
    Stored,
    Value,
    elements,
    flatten,
    rearranged,
)


@rule("conv_general_dilated", takes_stored=True)
def _convolution(
    site: Site,
    image: Value,
    kernel: Value,
    *,
    window_strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    **params: Any,
) -> Value:
    if batch_group_count > 1:
        raise FuseError("it has groups along its batch")
    image_axes, kernel_axes, result_axes = dimension_numbers
    image, kernel = promoted(site, image, kernel)
    # Both become [batch or output, channel, *space].
    image = rearranged(image, lambda x: x.transpose(image_axes))
    kernel = rearranged(kernel, lambda x: x.transpose(kernel_axes))
    channels, size = kernel.shape[1], math.prod(kernel.shape[1:])
    windows = _windows(
        _padded(image, site.graph.const(0, site.dtype), padding, lhs_dilation),
        (1, *kernel.shape[1:]),
        (1, channels, *window_strides),
        (1, 1, *rhs_dilation),
    )
    batch, _, *space = windows.shape[: len(image.shape)]

    def group(number: int) -> Value:
        patches = Stored(windows.array, windows.offsets[:, number].reshape(-1, size))
        filters = rearranged(kernel, lambda x: x.reshape(feature_group_count, -1, size)[number])
        return _product(patches, filters)

    parts = [group(number) for number in range(feature_group_count)]
    whole = parts[0] if len(parts) == 1 else np.hstack([elements(part) for part in parts])
    return rearranged(
        whole,
        lambda x: np.moveaxis(x.reshape(batch, *space, -1), -1, 1).transpose(
            np.argsort(result_axes)
        ),
    )


def _product(patches: Stored, filters: Value) -> Value:
    """[place, k] and [filter, k] to [place, filter]."""
    graph, offsets = patches.array.graph, patches.offsets.astype(I32)
    if offsets.size * filters.shape[0] <= MOST_UNROLLED_PRODUCTS:
        return unrolled_product(patches, filters)
    # Every patch has the same pattern about its corner, so none is copied.
    corners, pattern = graph.data(offsets[:, 0]), graph.data(offsets[0] - offsets[0, 0])

    def read(place: Node, i: Node) -> Node:
        index = graph.load(corners, 0, place) + graph.load(pattern, 0, i)
        return graph.load(patches.array, 0, index)

    return looped_product(read, len(offsets), filters)


def _pool(
    combine: Combine,
    identity: Callable[[np.dtype], Any],
    site: Site,
    x: Value,
    *,
    window_dimensions: Any,
    window_strides: Any,
    padding: Any,
    base_dilation: Any,
    window_dilation: Any,
) -> Value:
    padded = _padded(x, site.graph.const(identity(site.dtype), site.dtype), padding, base_dilation)
    windows = _windows(padded, window_dimensions, window_strides, window_dilation)
    within = range(len(x.shape), 2 * len(x.shape))
    return reduced(site, functools.partial(pairwise, combine), windows, within)


for _name, _combine, _identity in (
    ("sum", add, lambda dtype: 0),
    ("max", maximum, functools.partial(extreme, highest=False)),
    ("min", minimum, functools.partial(extreme, highest=True)),
):
    rule(f"reduce_window_{_name}", takes_stored=True)(functools.partial(_pool, _combine, _identity))


def _padded(x: Value, fill: Node, margins: Any, dilation: Sequence[int]) -> Stored:
    """In memory, in order. `margins` and `dilation` are those of the last axes."""
    config = [(0, 0, 0)] * (len(x.shape) - len(margins))
    config += [(low, high, step - 1) for (low, high), step in zip(margins, dilation, strict=True)]
    padded = pad(elements(x), elements(fill), config)
    return Stored.whole(fill.graph.table(flatten([padded])), padded.shape)


def _windows(
    x: Stored, sizes: Sequence[int], strides: Sequence[int], dilation: Sequence[int]
) -> Stored:
    """[*place, *within]."""
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilation, strict=True)]
    steps = tuple(slice(None, None, step) for step in (*strides, *dilation))
    return Stored(x.array, sliding_window_view(x.offsets, spans)[steps])
