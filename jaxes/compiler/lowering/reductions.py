"""Rules for reductions and running reductions."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxes.compiler.ir import BOOL, Node
from jaxes.compiler.lowering.elementwise import add, maximum, minimum, multiply
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.looping import LARGEST_BLOCK, LARGEST_UNROLLED, by_blocks
from jaxes.compiler.lowering.maps import by_rows, has_short_rows, is_map
from jaxes.compiler.lowering.values import Stored, Value, elements, flatten, from_nodes, rearranged

Combine = Callable[[Node, Node], Node]


def pairwise[T](combine: Callable[[T, T], T], items: Sequence[T]) -> T:
    """Reduce as a balanced tree, which rounds less and has a shorter chain than a running sum."""
    if len(items) == 1:
        return items[0]
    half = (len(items) + 1) // 2
    return combine(pairwise(combine, items[:half]), pairwise(combine, items[half:]))


def rows(x: np.ndarray, axes: Sequence[int]) -> list[list[Node]]:
    """One list of the elements along `axes` for each position on the other axes."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    count, length = (math.prod(x.shape[axis] for axis in part) for part in (others, axes))
    return x.transpose(*others, *axes).reshape(count, length).tolist()


def from_rows(lines: Sequence[Sequence[Node]], shape: Sequence[int], axis: int) -> np.ndarray:
    """The inverse of `rows` for one axis."""
    moved = [*shape[:axis], *shape[axis + 1 :], shape[axis]]
    return np.moveaxis(from_nodes(itertools.chain(*lines), moved), -1, axis)


def reduced(site: Site, f: Callable[[list[Node]], Node], x: Value, axes: Sequence[int]) -> Value:
    length = math.prod(x.shape[axis] for axis in axes)
    most = LARGEST_BLOCK if site.graph.style.prefers_loops else LARGEST_UNROLLED
    if math.prod(x.shape) <= most or length > LARGEST_BLOCK:
        return from_nodes(map(f, rows(elements(x), axes)), site.shape)
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    moved = rearranged(x, lambda array: array.transpose(*others, *axes))
    return Stored.whole(by_blocks(lambda row: [f(row)], [moved], len(others)), site.shape)


def extreme(dtype: np.dtype, highest: bool) -> Any:
    if dtype == BOOL:
        return highest
    if dtype.kind == "f":
        return np.inf if highest else -np.inf
    return np.iinfo(dtype).max if highest else np.iinfo(dtype).min


def _enter_reduction(name: str, combine: Combine, identity: Callable[[np.dtype], Any]) -> None:
    @rule(name, takes_stored=True)
    def _(site: Site, x: Value, *, axes: Any) -> Value:
        nothing = [site.graph.const(identity(site.dtype), site.dtype)]
        if is_map(site.inputs[0]) and has_short_rows(x) and len(axes) == len(x.shape):
            x, axes = by_rows(functools.partial(pairwise, combine), x), range(len(axes) - 1)
        return reduced(site, lambda row: pairwise(combine, row or nothing), x, axes)


@rule("reduce", ignores="computation")
def _reduce(site: Site, *args: np.ndarray, jaxpr: Any, dimensions: Any) -> list[Value]:
    return reduced_by_jaxpr(site, jaxpr, args, dimensions)


def reduced_by_jaxpr(
    site: Site, jaxpr: Any, args: Sequence[np.ndarray], axes: Sequence[int]
) -> list[Value]:
    """A reduction with the user's own function. `args` are its arrays, then their first values."""
    arrays, first = args[: len(args) // 2], flatten(args[len(args) // 2 :])
    results = [
        functools.reduce(site.combiner(jaxpr), zip(*lines, strict=True), first)
        for lines in zip(*(rows(x, axes) for x in arrays), strict=True)
    ]
    return [from_nodes(nodes, site.shape) for nodes in zip(*results, strict=True)]


def _enter_running(name: str, combine: Combine) -> None:
    @rule(name)
    def _(site: Site, x: np.ndarray, *, axis: int, reverse: bool) -> Value:
        order = -1 if reverse else 1
        lines = [
            list(itertools.accumulate(row[::order], combine))[::order] for row in rows(x, [axis])
        ]
        return from_rows(lines, x.shape, axis)


@rule("cumlogsumexp")
def _cumlogsumexp(site: Site, x: np.ndarray, *, axis: int, reverse: bool) -> Value:
    scan = functools.partial(lax.associative_scan, jnp.logaddexp, reverse=reverse, axis=axis)
    return site.trace(scan, (x, site.dtype))[0]


def _enter_search(name: str, beats: Combine) -> None:
    """The first best element wins, and NaN beats every number."""

    def better(a: tuple[Node, Node], b: tuple[Node, Node]) -> tuple[Node, Node]:
        wins = beats(b[0], a[0])
        if a[0].dtype.kind == "f":
            wins |= b[0].ne(b[0]) & a[0].eq(a[0])
        return wins.choose(b[0], a[0]), wins.choose(b[1], a[1])

    @rule(name, takes_stored=True)
    def _(site: Site, x: Value, *, axes: Any) -> Value:
        def best(row: list[Node]) -> Node:
            numbered = [(node, site.graph.const(i, site.dtype)) for i, node in enumerate(row)]
            return pairwise(better, numbered)[1]

        return reduced(site, best, x, axes)


_enter_reduction("reduce_sum", add, lambda dtype: 0)
_enter_reduction("reduce_prod", multiply, lambda dtype: 1)
_enter_reduction("reduce_max", maximum, lambda dtype: extreme(dtype, highest=False))
_enter_reduction("reduce_min", minimum, lambda dtype: extreme(dtype, highest=True))
_enter_reduction("reduce_and", operator.and_, lambda dtype: ~dtype.type(0))
_enter_reduction("reduce_or", operator.or_, lambda dtype: 0)
_enter_reduction("reduce_xor", operator.xor, lambda dtype: 0)
_enter_running("cumsum", add)
_enter_running("cumprod", multiply)
_enter_running("cummax", maximum)
_enter_running("cummin", minimum)
_enter_search("argmax", operator.gt)
_enter_search("argmin", operator.lt)
