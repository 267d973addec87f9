"""The rule for matrix products: unrolled when small, and as loops over memory when not."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from jaxes.compiler.ir import Collection, Node
from jaxes.compiler.lowering.elementwise import add, convert, multiply
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.looping import LARGEST_UNROLLED, graph_of, mapped
from jaxes.compiler.lowering.values import (
    Stored,
    Value,
    each,
    elements,
    from_nodes,
    rearranged,
    strided,
)

MOST_UNROLLED_PRODUCTS, _MOST_AMONG_LOOPS = 200, 16
# Unrolling pays where at most this share of the products remain, up to this many.
_SPARSE_SHARE = 1 / 2
_MOST_SPARSE_PRODUCTS = 16_000
_TALLEST_BLOCK = 4


@rule("dot_general", takes_stored=True)
def _dot_general(site: Site, a: Value, b: Value, *, dimension_numbers: Any) -> Value:
    contracted, batch = dimension_numbers
    a, b = (
        as_matrices(x, batch[side], contracted[side]) for side, x in enumerate(promoted(site, a, b))
    )
    if a.shape[2] == 0:
        return site.filled(0, site.outputs[0])
    products = [_product(_matrix(a, i), _matrix(b, i)) for i in range(a.shape[0])]
    whole = products[0] if len(products) == 1 else np.stack([elements(p) for p in products])
    return rearranged(whole, lambda array: array.reshape(site.shape))


def promoted(site: Site, *operands: Value) -> list[Value]:
    """The operands converted to the result's type, which may be wider than theirs."""
    return [
        x if aval.dtype == site.dtype else each(lambda node: convert(node, site.dtype), x)
        for x, aval in zip(operands, site.inputs, strict=True)
    ]


def as_matrices(x: Value, batch: Sequence[int], contracted: Sequence[int]) -> Value:
    """`x` reshaped to the axes [batch, free, contracted]."""
    free = [axis for axis in range(len(x.shape)) if axis not in batch and axis not in contracted]
    shape = [math.prod(x.shape[axis] for axis in part) for part in (batch, free, contracted)]
    return rearranged(x, lambda array: array.transpose(*batch, *free, *contracted).reshape(shape))


def _matrix(x: Value, number: int) -> Value:
    return rearranged(x, lambda array: array[number])


def _product(a: Value, b: Value) -> Value:
    """The product [m, n] of `a` [m, k] and the transpose of `b` [n, k]."""
    (m, k), n = a.shape, b.shape[0]
    if graph_of(a).style.prefers_loops:
        return mapped(multiply, a, rearranged(b, np.transpose)) if k == 1 else dense_product(a, b)
    if k == 1 or m * n * k <= MOST_UNROLLED_PRODUCTS:
        return unrolled_product(a, b)
    zeros = _zeros(a), _zeros(b)
    # Each of the k terms is an outer product. Those that are mostly zero are unrolled.
    counts = (~zeros[0]).sum(axis=0) * (~zeros[1]).sum(axis=0)
    is_sparse = (counts <= _SPARSE_SHARE * m * n) | (counts.sum() <= MOST_UNROLLED_PRODUCTS)
    if m * n > LARGEST_UNROLLED or counts[is_sparse].sum() > _MOST_SPARSE_PRODUCTS:
        is_sparse[:] = False
    parts = [
        f(*(rearranged(x, operator.itemgetter(np.s_[:, terms])) for x in (a, b)))
        for f, terms in ((dense_product, ~is_sparse), (_sparse, is_sparse))
        if terms.any()
    ]
    return parts[0] if len(parts) == 1 else each(add, *parts)


def unrolled_product(a: Value, b: Value) -> Value:
    """The product [m, n] of `a` [m, k] and the transpose of `b` [n, k]."""
    a, b = elements(a), elements(b)
    return from_nodes((dot(row, column) for row in a for column in b), (len(a), len(b)))


def dot(row: Iterable[Node], column: Iterable[Node]) -> Node:
    return functools.reduce(add, map(multiply, row, column))


def _zeros(x: Value) -> np.ndarray:
    """Which elements are known to be 0 unless they are NaN."""
    if not isinstance(x, Stored):
        return np.reshape([node.is_zero for node in x.flat], x.shape)
    if x.array.op == "data":
        return np.frombuffer(x.array.attr[1], x.array.dtype)[x.offsets] == 0
    return np.zeros(x.shape, bool)


def _sparse(a: Value, b: Value) -> Value:
    """An unrolled `_product`. Its terms with a zero go into sums that many results share."""
    a, b = elements(a), elements(b)
    vectors, k = [*a, *b], a.shape[1]
    zeros = [sum(x.is_zero << i for i, x in enumerate(vector)) for vector in vectors]  # bit sets
    nothing = a[0, 0].like(0)

    @functools.cache
    def zero_times(vector: int, start: int, stop: int, terms: int) -> Node:
        """The sum of 0 times the elements in `terms`, whose bit 0 stands for `start`."""
        if not terms:
            return nothing
        if stop - start == 1:
            x = vectors[vector][start]
            return x if x.is_zero else multiply(x, nothing)
        half = (stop - start) // 2
        low = zero_times(vector, start, start + half, terms % (1 << half))
        return add(low, zero_times(vector, start + half, stop, terms >> half))

    def result(i: int, j: int) -> Node:
        skipped = zeros[i] | zeros[j]
        total = add(zero_times(i, 0, k, skipped), zero_times(j, 0, k, skipped))
        kept = [term for term in range(k) if not skipped >> term & 1]
        return add(dot(vectors[i][kept], vectors[j][kept]), total) if kept else total

    results = [result(i, len(a) + j) for i, j in np.ndindex(len(a), len(b))]
    zero_times.cache_clear()
    return from_nodes(results, (len(a), len(b)))


def dense_product(a: Value, b: Value) -> Value:
    """The product [m, n] of `a` [m, k] and the transpose of `b` [n, k], with every term."""
    (m, k), n = a.shape, b.shape[0]
    if m * n * k <= (
        _MOST_AMONG_LOOPS if graph_of(a).style.prefers_loops else MOST_UNROLLED_PRODUCTS
    ):
        return unrolled_product(a, b)
    if n < m:
        return rearranged(dense_product(b, a), np.transpose)
    left = strided(a)
    # Square blocks need the fewest loads, but leave the result out of order, so it may be copied.
    tallest = _TALLEST_BLOCK if m * n <= LARGEST_UNROLLED else 1
    _, height = _even_parts(m, tallest)

    def read(row: Node, i: Node) -> list[Node]:
        return [left.read([row, i], [more, 0]) for more in range(height)]

    return looped_product(read, m, b, height)


def looped_product(
    left: Callable[[Node, Node], list[Node]], m: int, b: Value, height: int = 1
) -> Value:
    """`_product` as loops. `left(row, i)` reads `a[row : row + height, i]`, of `m` rows in all."""
    (n, k), right = b.shape, strided(b)
    graph, down = right.array.graph, -(-m // height)
    across, width = _even_parts(n, graph.style.sums_at_once // height)
    size = height * width
    # A few sums would each wait for their own last term, so they are split.
    most = min(graph.style.chains, graph.style.sums_at_once // size)
    chains = max(count for count in range(1, most + 1) if k % count == 0)

    def block(number: Node, _: list[Node]) -> tuple[list[Node], list[Collection]]:
        # The last block overlaps the one before it, rather than running past the end.
        row = (number / across * height).apply("min", m - height)
        column = (number.apply("rem", across) * width).apply("min", n - width)

        def products(i: Node) -> list[Node]:
            ys = [right.read([column, i], [j, 0]) for j in range(width)]
            return [multiply(x, y) for x in left(row, i) for y in ys]

        def accumulate(i: Node, sums: list[Node]) -> tuple[list[Node], list[Collection]]:
            terms = (x for chain in range(chains) for x in products(i * chains + chain))
            return list(map(add, sums, terms)), []

        zeros = [graph.const(0, right.array.dtype)] * (chains * size)
        parts, _ = graph.repeat(k // chains, zeros, accumulate)
        sums = [functools.reduce(add, parts[place::size]) for place in range(size)]
        start = row * n + column if height == 1 else number * len(sums)
        return [], [Collection(m * n if height == 1 else down * across * len(sums), start, sums)]

    _, (blocks,) = graph.repeat(down * across, [], block)
    if height == 1:
        return Stored.whole(blocks, (m, n))
    offsets = np.empty((m, n), int)
    for number, places in enumerate(np.arange(blocks.attr[0]).reshape(-1, height, width)):
        row, column = number // across * height, number % across * width
        offsets[min(row, m - height) :, min(column, n - width) :][:height, :width] = places
    return Stored(blocks, offsets)


def _even_parts(length: int, most: int) -> tuple[int, int]:
    """How many equal parts of at most `most` cover `length`, and their size."""
    parts = -(-length // most)
    return parts, -(-length // parts)
