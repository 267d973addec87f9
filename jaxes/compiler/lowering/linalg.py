"""Rules for factorising and solving small matrices."""

from typing import Any

import numpy as np

from jaxes.compiler.ir import I32, Node
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.products import dot
from jaxes.compiler.lowering.values import Value, each, elements


def _less_products(x: Node, row: np.ndarray, column: np.ndarray) -> Node:
    return x - dot(list(row), list(column)) if len(row) else x


@rule("cholesky")
def _cholesky(site: Site, x: np.ndarray) -> Value:
    result = site.filled(0, site.outputs[0])
    for batch in np.ndindex(x.shape[:-2]):
        a, factor = x[batch], result[batch]
        definite = a[0, 0].like(0).eq(0)
        for j in range(len(a)):
            pivot = _less_products(a[j, j], factor[j, :j], factor[j, :j])
            definite, factor[j, j] = definite & ~(pivot <= 0), pivot.apply("sqrt")
            for i in range(j + 1, len(a)):
                factor[i, j] = _less_products(a[i, j], factor[i, :j], factor[j, :j]) / factor[j, j]
        lower = np.tril_indices(len(a))
        factor[lower] = each(lambda ok, v: ok.choose(v, np.nan), elements(definite), factor[lower])
    return result


@rule("triangular_solve")
def _triangular_solve(
    site: Site,
    a: np.ndarray,
    b: np.ndarray,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
    **params: Any,
) -> Value:
    # Every case is turned into a lower triangle on the left; `view` writes through to `result`.
    result = b.copy()
    view = result if left_side else result.swapaxes(-1, -2)
    if transpose_a == left_side:
        a, lower = a.swapaxes(-1, -2), not lower
    if not lower:
        a, view = a[..., ::-1, ::-1], view[..., ::-1, :]
    for *batch, i, j in np.ndindex(view.shape):
        row, solved = a[(*batch, i)], view[tuple(batch)][:, j]
        rest = _less_products(solved[i], row[:i], solved[:i])
        solved[i] = rest if unit_diagonal else rest * (1 / row[i])
    return result


@rule("lu")
def _lu(site: Site, x: np.ndarray) -> list[Value]:
    """Gaussian elimination with partial pivoting, as in LAPACK's getrf."""
    factors, pivots, orders = x.copy(), *(site.filled(0, aval) for aval in site.outputs[1:])
    for batch in np.ndindex(x.shape[:-2]):
        a, order = factors[batch], orders[batch]
        order[:] = [site.graph.const(i, I32) for i in range(len(a))]
        for k in range(min(a.shape)):
            pivot, largest = site.graph.const(k, I32), abs(a[k, k])
            for i in range(k + 1, len(a)):
                larger = abs(a[i, k]) > largest
                pivot, largest = larger.choose(i, pivot), larger.choose(abs(a[i, k]), largest)
            pivots[(*batch, k)] = pivot
            for i in range(k + 1, len(a)):
                for rows in (a, order[:, None]):
                    rows[[k, i]] = each(
                        Node.choose, elements(pivot.eq(i)), rows[[i, k]], rows[[k, i]]
                    )
            for i in range(k + 1, len(a)):
                a[i, k] = a[k, k].eq(0).choose(a[i, k], a[i, k] / a[k, k])
                for j in range(k + 1, a.shape[1]):
                    a[i, j] = a[i, j] - a[i, k] * a[k, j]
    return [factors, pivots, orders]


@rule("custom_linear_solve", takes_stored=True)
def _custom_linear_solve(site: Site, *args: Value, const_lengths: Any, jaxprs: Any) -> list[Value]:
    start = const_lengths.matvec + const_lengths.vecmat
    consts = args[start : start + const_lengths.solve]
    return site.call(jaxprs.solve, [*consts, *args[sum(const_lengths) :]])
