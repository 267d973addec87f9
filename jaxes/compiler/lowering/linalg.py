"""Rules for factorising and solving small matrices."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxes.compiler.failure import FuseError
from jaxes.compiler.ir import I32, Node
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.products import dense_product, dot
from jaxes.compiler.lowering.values import Stored, Value, each, elements, flatten, sliced

_SMALLEST_IN_PANELS, _PANEL = 24, 8


def _less_products(x: Node, row: np.ndarray, column: np.ndarray) -> Node:
    return x - dot(row, column) if len(row) else x


@rule("cholesky")
def _cholesky(site: Site, x: np.ndarray) -> Value:
    result = site.filled(0, site.outputs[0])
    for batch in np.ndindex(x.shape[:-2]):
        a, factor = x[batch].copy(), result[batch]
        definite = a[0, 0].like(0).eq(0)
        width = _PANEL if len(a) >= _SMALLEST_IN_PANELS else len(a)
        for j in range(len(a)):
            start = j - j % width
            if j == start > 0:
                # What the earlier columns take from the next few is a product, so it can be a loop.
                done = Stored.whole(site.graph.table(flatten([factor[j:, :j]])), (len(a) - j, j))
                taken = dense_product(sliced(done, np.s_[:width, :]), done)
                a[j:, j : j + width] -= elements(taken).T
            pivot = _less_products(a[j, j], factor[j, start:j], factor[j, start:j])
            definite, factor[j, j] = definite & ~(pivot <= 0), pivot.apply("sqrt")
            inverse = 1 / factor[j, j]
            for i in range(j + 1, len(a)):
                rest = _less_products(a[i, j], factor[i, start:j], factor[j, start:j])
                factor[i, j] = rest * inverse
        lower = np.tril_indices(len(a))
        factor[lower] = each(lambda ok, v: ok.choose(v, np.nan), elements(definite), factor[lower])
    return result


@rule("triangular_solve", ignores="conjugate_a")
def _triangular_solve(
    site: Site,
    a: np.ndarray,
    b: np.ndarray,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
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
            for rows in (a, order[:, None]):
                _swap_rows(rows, k, pivot, range(k + 1, len(a)))
            for i in range(k + 1, len(a)):
                a[i, k] = a[k, k].eq(0).choose(a[i, k], a[i, k] / a[k, k])
                for j in range(k + 1, a.shape[1]):
                    a[i, j] = a[i, j] - a[i, k] * a[k, j]
    return [factors, pivots, orders]


@rule("lu_pivots_to_permutation", ignores="permutation_size")
def _permutation(site: Site, pivots: np.ndarray) -> Value:
    orders = site.filled(0, site.outputs[0])
    for batch in np.ndindex(pivots.shape[:-1]):
        orders[batch] = [site.graph.const(i, I32) for i in range(site.shape[-1])]
        for k, pivot in enumerate(pivots[batch]):
            _swap_rows(orders[batch][:, None], k, pivot, range(site.shape[-1]))
    return orders


def _swap_rows(rows: np.ndarray, k: int, pivot: Node, candidates: range) -> None:
    """Exchange row `k` with row `pivot`, which is `k` or one of the candidates."""
    for i in candidates:
        rows[[k, i]] = each(Node.choose, elements(pivot.eq(i)), rows[[i, k]], rows[[k, i]])


@rule("tridiagonal_solve")
def _tridiagonal_solve(site: Site, *operands: np.ndarray, perturb_singular: bool) -> Value:
    if perturb_singular:
        raise FuseError("perturb_singular is not supported")

    def solve(below: Any, diagonal: Any, above: Any, b: Any) -> Any:
        size = diagonal.shape[-1]
        bands = zip((below, diagonal, above), (-1, 0, 1), strict=True)
        matrix = sum(jnp.where(np.eye(size, k=k, dtype=bool), x[..., None], 0) for x, k in bands)
        return jnp.linalg.solve(matrix, b)

    return site.trace(solve, *((x, site.dtype) for x in operands))[0]


@rule("custom_linear_solve", takes_stored=True)
def _custom_linear_solve(site: Site, *args: Value, const_lengths: Any, jaxprs: Any) -> list[Value]:
    start = const_lengths.matvec + const_lengths.vecmat
    consts = args[start : start + const_lengths.solve]
    return site.call(jaxprs.solve, [*consts, *args[sum(const_lengths) :]])
