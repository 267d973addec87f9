"""The rule for convolution, and the sliding windows that it shares with pooling."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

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
from jaxes.compiler.lowering.values import (
    Stored,
    Value,
    elements,
    evenly_spaced,
    flatten,
    rearranged,
)


class Convolution(NamedTuple):
    """The primitive's parameters, and its arrays as those of matrix products, one for each group.

    Each group has its own filters, and its own channels or its own part of the batch.
    """

    window_strides: Any
    padding: Any
    lhs_dilation: Any
    rhs_dilation: Any
    dimension_numbers: Any
    feature_group_count: int
    batch_group_count: int

    @property
    def groups(self) -> int:
        return self.feature_group_count * self.batch_group_count

    def patches(self, image: np.ndarray, kernel_shape: Sequence[int]) -> np.ndarray:
        """[group, place, term], from a padded image with the axes [batch, channel, *space]."""
        channels, *sizes = (kernel_shape[axis] for axis in self.dimension_numbers[1][1:])
        strides, dilation = (1, channels, *self.window_strides), (1, 1, *self.rhs_dilation)
        windows = sliding(image, (1, channels, *sizes), strides, dilation)
        terms, batch = channels * math.prod(sizes), len(image) // self.batch_group_count
        apart = windows.reshape(self.batch_group_count, batch, self.feature_group_count, -1, terms)
        return apart.swapaxes(1, 2).reshape(self.groups, -1, terms)

    def filters(self, kernel: np.ndarray) -> np.ndarray:
        """[group, filter, term]."""
        kernel = kernel.transpose(self.dimension_numbers[1])
        return kernel.reshape(self.groups, len(kernel) // self.groups, -1)

    def result(self, product: Any, shape: Sequence[int]) -> Any:
        """The result, of `shape`, from [place, filter]."""
        batch, features, *space = self.dimension_numbers[2]
        order = [batch, *space, features]
        return product.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


@rule("conv_general_dilated", takes_stored=True, reads=" ".join(Convolution._fields))
def _convolution(site: Site, image: Value, kernel: Value, **params: Any) -> Value:
    form, (image, kernel) = Convolution(**params), promoted(site, image, kernel)
    image = rearranged(image, lambda x: x.transpose(form.dimension_numbers[0]))
    image = padded(image, site.graph.const(0, site.dtype), form.padding, form.lhs_dilation)
    patches = form.patches(image.offsets, kernel.shape)

    def group(number: int) -> Value:
        filters = rearranged(kernel, lambda x: form.filters(x)[number])
        return _product(Stored(image.array, patches[number]), filters)

    parts = [group(number) for number in range(form.groups)]
    whole = parts[0] if len(parts) == 1 else np.hstack([elements(part) for part in parts])
    return rearranged(whole, lambda x: form.result(x, site.shape))


def _product(patches: Stored, filters: Value) -> Value:
    """The product of patches [place, k] and filters [filter, k], as [place, filter]."""
    graph, offsets = patches.array.graph, patches.offsets.astype(I32)
    if offsets.size * filters.shape[0] <= MOST_UNROLLED_PRODUCTS:
        return unrolled_product(patches, filters)
    # Every patch has the same pattern about its corner, so none is copied.
    corners, pattern = graph.data(offsets[:, 0]), graph.data(offsets[0] - offsets[0, 0])

    def read(place: Node, i: Node) -> list[Node]:
        index = graph.load(corners, 0, place) + graph.load(pattern, 0, i)
        return [graph.load(patches.array, 0, index)]

    return looped_product(read, len(offsets), filters)


def padded(x: Value, fill: Node, margins: Any, dilation: Sequence[int]) -> Stored:
    """`x` with padding, evenly spaced in memory. `margins` and `dilation` are for its last axes."""
    config = padding_config(len(x.shape), margins, dilation)
    if not np.any(config) and isinstance(x, Stored) and evenly_spaced(x):
        return x
    whole = pad(elements(x), elements(fill), config)
    return Stored.whole(fill.graph.table(flatten([whole])), whole.shape)


def padding_config(rank: int, margins: Any, dilation: Sequence[int]) -> list[tuple[int, int, int]]:
    """As `lax.pad` takes it."""
    last = [(low, high, step - 1) for (low, high), step in zip(margins, dilation, strict=True)]
    return [(0, 0, 0)] * (rank - len(last)) + last


def sliding(
    x: np.ndarray, sizes: Sequence[int], strides: Sequence[int], dilation: Sequence[int]
) -> np.ndarray:
    """Every window of `x`, with the axes [*window's place, *place within the window]."""
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilation, strict=True)]
    steps = tuple(slice(None, None, step) for step in (*strides, *dilation))
    return sliding_window_view(x, spans)[steps]
