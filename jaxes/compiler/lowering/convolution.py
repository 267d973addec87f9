"""The rule for convolution, and the sliding windows that it shares with pooling."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxes.compiler.ir import I32, Node
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.products import (
    MOST_UNROLLED_PRODUCTS,
    looped_product,
    promoted,
    unrolled_product,
)
from jaxes.compiler.lowering.structural import pad
from jaxes.compiler.lowering.values import Stored, Value, elements, flatten, rearranged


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
) -> Value:
    image_axes, kernel_axes, result_axes = dimension_numbers
    image, kernel = promoted(site, image, kernel)
    # Both become [batch or output, channel, *space].
    image = rearranged(image, lambda x: x.transpose(image_axes))
    kernel = rearranged(kernel, lambda x: x.transpose(kernel_axes))
    channels, size = kernel.shape[1], math.prod(kernel.shape[1:])
    windows = sliding(
        padded(image, site.graph.const(0, site.dtype), padding, lhs_dilation),
        (1, *kernel.shape[1:]),
        (1, channels, *window_strides),
        (1, 1, *rhs_dilation),
    )
    batch, _, *space = windows.shape[: len(image.shape)]
    # Each group has its own filters, and its own channels or its own part of the batch.
    batch, groups = batch // batch_group_count, feature_group_count * batch_group_count
    grouped = windows.offsets.reshape(batch_group_count, batch, feature_group_count, -1, size)
    grouped = grouped.swapaxes(1, 2).reshape(groups, -1, size)

    def group(number: int) -> Value:
        patches = Stored(windows.array, grouped[number])
        filters = rearranged(kernel, lambda x: x.reshape(groups, -1, size)[number])
        return _product(patches, filters)

    parts = [group(number) for number in range(groups)]
    whole = parts[0] if len(parts) == 1 else np.hstack([elements(part) for part in parts])
    return rearranged(
        whole,
        lambda x: np.moveaxis(x.reshape(batch, *space, -1), -1, 1).transpose(
            np.argsort(result_axes)
        ),
    )


def _product(patches: Stored, filters: Value) -> Value:
    """The product of patches [place, k] and filters [filter, k], as [place, filter]."""
    graph, offsets = patches.array.graph, patches.offsets.astype(I32)
    if offsets.size * filters.shape[0] <= MOST_UNROLLED_PRODUCTS:
        return unrolled_product(patches, filters)
    # Every patch has the same pattern about its corner, so none is copied.
    corners, pattern = graph.data(offsets[:, 0]), graph.data(offsets[0] - offsets[0, 0])

    def read(place: Node, more: int, i: Node) -> Node:
        index = graph.load(corners, more, place) + graph.load(pattern, 0, i)
        return graph.load(patches.array, 0, index)

    return looped_product(read, len(offsets), filters)


def padded(x: Value, fill: Node, margins: Any, dilation: Sequence[int]) -> Stored:
    """`x` with padding, as one table in memory. `margins` and `dilation` are for its last axes."""
    config = [(0, 0, 0)] * (len(x.shape) - len(margins))
    config += [(low, high, step - 1) for (low, high), step in zip(margins, dilation, strict=True)]
    whole = pad(elements(x), elements(fill), config)
    return Stored.whole(fill.graph.table(flatten([whole])), whole.shape)


def sliding(
    x: Stored, sizes: Sequence[int], strides: Sequence[int], dilation: Sequence[int]
) -> Stored:
    """Every window of `x`, with the axes [*window's place, *place within the window]."""
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilation, strict=True)]
    steps = tuple(slice(None, None, step) for step in (*strides, *dilation))
    return Stored(x.array, sliding_window_view(x.offsets, spans)[steps])
