"""The rule for matrix products: unrolled when small, and as loops over memory when not."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxes.compiler.finiteness import closure, constant_unless_nan, passes_nan_from
from jaxes.compiler.ir import Collection, Node
from jaxes.compiler.lowering.elementwise import add, convert, multiply
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.values import (
    Stored,
    Value,
    each,
    elements,
    flatten,
    from_nodes,
    rearranged,
    strided,
)

MOST_UNROLLED_PRODUCTS = 200
_MOST_SPARSE_PRODUCTS = 10_000
# Enough running sums to hide a multiply-add's latency, and few enough to stay in registers.
_SUMS_AT_ONCE = 16


@rule("dot_general", takes_stored=True)
def _dot_general(site: Site, a: Value, b: Value, *, dimension_numbers: Any) -> Value:
    contracted, batch = dimension_numbers
    a, b = (
        _as_matrices(x, batch[side], contracted[side])
        for side, x in enumerate(promoted(site, a, b))
    )
    if a.shape[2] == 0:
        return site.filled(0, site.outputs[0])
    products = [_product(_matrix(a, i), _matrix(b, i)) for i in range(a.shape[0])]
    whole = products[0] if len(products) == 1 else np.stack([elements(p) for p in products])
    return rearranged(whole, lambda array: array.reshape(site.shape))


def promoted(site: Site, *operands: Value) -> list[Value]:
    """In the result's type, which a product may ask to be wider than theirs."""
    return [
        x if aval.dtype == site.dtype else each(lambda node: convert(node, site.dtype), x)
        for x, aval in zip(operands, site.inputs, strict=True)
    ]


def _as_matrices(x: Value, batch: Sequence[int], contracted: Sequence[int]) -> Value:
    """[batch, free, contracted]."""
    free = [axis for axis in range(len(x.shape)) if axis not in batch and axis not in contracted]
    shape = [math.prod(x.shape[axis] for axis in part) for part in (batch, free, contracted)]
    return rearranged(x, lambda array: array.transpose(*batch, *free, *contracted).reshape(shape))


def _matrix(x: Value, number: int) -> Value:
    return rearranged(x, lambda array: array[number])


def _product(a: Value, b: Value) -> Value:
    """[m, k] and [n, k] to [m, n]."""
    (m, k), n = a.shape, b.shape[0]
    if k == 1 or m * n * k <= MOST_UNROLLED_PRODUCTS or _is_sparse(a, b, m * n * k):
        return unrolled_product(a, b)
    return _looped(a, b) if n >= m else rearranged(_looped(b, a), np.transpose)


def unrolled_product(a: Value, b: Value) -> Value:
    """[m, k] and [n, k] to [m, n]."""
    a, b = elements(a), elements(b)
    return from_nodes((dot(row, column) for row in a for column in b), (len(a), len(b)))


def dot(row: Sequence[Node], column: Sequence[Node]) -> Node:
    total = multiply(row[0], column[0])
    for x, y in zip(row[1:], column[1:], strict=True):
        total = add(total, multiply(x, y))
    return total


def _is_sparse(a: Value, b: Value, products: int) -> bool:
    """Whether few products remain without those by zero, which a physics loop drops if unrolled."""
    return (
        products <= _MOST_SPARSE_PRODUCTS
        and products * _share_not_zero(a) * _share_not_zero(b) <= MOST_UNROLLED_PRODUCTS
    )


def _share_not_zero(x: Value) -> float:
    if isinstance(x, Stored) and x.array.op != "data":
        return 1
    nodes = flatten([x])
    constants = constant_unless_nan(closure(nodes, passes_nan_from))
    return float(np.mean([constants.get(node) != 0 for node in nodes]))


def _looped(a: Value, b: Value) -> Value:
    left = strided(a)
    return looped_product(lambda row, i: left.read([row, i], [0, 0]), a.shape[0], b)


def looped_product(left: Callable[[Node, Node], Node], m: int, b: Value) -> Value:
    """[m, n], from `b` [n, k] and a function that reads an element of the other matrix, [m, k]."""
    (n, k), right = b.shape, strided(b)
    graph = right.array.graph
    blocks = -(-n // _SUMS_AT_ONCE)
    width = -(-n // blocks)

    def block(number: Node, _: list[Node]) -> tuple[list[Node], list[Collection]]:
        # The last block overlaps the one before it, rather than running past the end.
        row, column = number / blocks, (number.apply("rem", blocks) * width).apply("min", n - width)

        def accumulate(i: Node, sums: list[Node]) -> tuple[list[Node], list[Collection]]:
            x = left(row, i)
            terms = (multiply(x, right.read([column, i], [j, 0])) for j in range(width))
            return [add(total, term) for total, term in zip(sums, terms, strict=True)], []

        sums, _ = graph.repeat(k, [graph.const(0, right.array.dtype)] * width, accumulate)
        return [], [Collection(m * n, row * n + column, sums)]

    _, (result,) = graph.repeat(m * blocks, [], block)
    return Stored.whole(result, (m, n))
