"""Rules for calls, loops and branches."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxes.compiler.failure import FuseError
from jaxes.compiler.ir import Collection, Node
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.maps import is_map
from jaxes.compiler.lowering.values import (
    Stored,
    Value,
    elements,
    flatten,
    from_nodes,
    rearranged,
    strided,
    unflatten,
)

# A branch with fewer nodes than this is cheaper to compute always than to test for.
_CHEAP_BRANCH = 48
_MOST_UNROLLED_TRIPS, _LARGEST_UNROLLED_BODY = 16, 1000  # the second is in equations


@rule("jit", "remat2", takes_stored=True)
def _call(site: Site, *args: Value, jaxpr: Any) -> list[Value]:
    return site.call(jaxpr, args)


@rule("custom_jvp_call", "custom_vjp_call", takes_stored=True)
def _call_with_own_derivative(site: Site, *args: Value, call_jaxpr: Any) -> list[Value]:
    return site.call(call_jaxpr, args)


@rule("custom_vmap_call", takes_stored=True)
def _call_with_own_batching(site: Site, *args: Value, call: Any) -> list[Value]:
    return site.call(call, args)


@rule("scan", takes_stored=True)
def _scan(
    site: Site, *args: Value, jaxpr: Any, length: int, reverse: bool, ft_in: Any
) -> list[Value]:
    const_count, carry_count, _ = (len(list(part)) for part in ft_in.unpack())
    consts, first = args[:const_count], args[const_count : const_count + carry_count]
    xs, stacked = args[const_count + carry_count :], site.outputs[carry_count:]
    empty = [np.empty(aval.shape, object) for aval in stacked if not math.prod(aval.shape)]
    if length == 0:
        return [*first, *empty]
    is_short = length <= _MOST_UNROLLED_TRIPS and len(jaxpr.eqns) <= _LARGEST_UNROLLED_BODY
    if is_short and any(map(is_map, site.outputs[:carry_count])):
        return _unrolled_scan(site, jaxpr, consts, list(first), xs, length, -1 if reverse else 1)
    sources = [strided(x) if math.prod(x.shape) else None for x in xs]

    def body(count: Node, carries: list[Node]) -> tuple[list[Node], list[Collection]]:
        time = length - 1 - count if reverse else count
        slices = [
            _slice_at(time, x.shape[1:], source) for x, source in zip(xs, sources, strict=True)
        ]
        outputs = site.call(jaxpr, [*consts, *unflatten(carries, first), *slices])
        ys = [nodes for y in outputs[carry_count:] if (nodes := flatten([y]))]
        collections = [Collection(length * len(y), time * len(y), y) for y in ys]
        return flatten(outputs[:carry_count]), collections

    last, arrays = site.graph.repeat(length, flatten(first), body)
    ys = [
        Stored.whole(arrays.pop(0), aval.shape) if math.prod(aval.shape) else empty.pop(0)
        for aval in stacked
    ]
    return [*unflatten(last, first), *ys]


def _unrolled_scan(
    site: Site, jaxpr: Any, consts: Any, carries: list[Value], xs: Any, length: int, order: int
) -> list[Value]:
    """For a scan that carries a map, of which a loop would copy every cell on every trip."""
    ys = []
    for time in range(length)[::order]:
        slices = [rearranged(x, operator.itemgetter((time, ...))) for x in xs]
        outputs = site.call(jaxpr, [*consts, *carries, *slices])
        carries = outputs[: len(carries)]
        ys.append([elements(y) for y in outputs[len(carries) :]])
    return [*carries, *map(np.stack, zip(*ys[::order], strict=True))]


def _slice_at(time: Node, shape: Sequence[int], source: Any) -> Value:
    start = [time, *[None] * len(shape)]
    return from_nodes((source.read(start, (0, *within)) for within in np.ndindex(*shape)), shape)


@rule("while", takes_stored=True)
def _while(
    site: Site, *args: Value, cond_jaxpr: Any, cond_nconsts: int, body_jaxpr: Any, body_nconsts: int
) -> list[Value]:
    body_consts = args[cond_nconsts : cond_nconsts + body_nconsts]
    first = args[cond_nconsts + body_nconsts :]

    def with_tests(state: Sequence[Value]) -> list[Node]:
        tests = flatten(site.call(cond_jaxpr, [*args[:cond_nconsts], *state]))
        return [functools.reduce(operator.or_, tests), *tests, *flatten(state)]

    # Under an inner vmap the test has one result for each row, and finished rows must stand still.
    rows = math.prod(cond_jaxpr.out_avals[0].shape)

    def body(carries: list[Node]) -> tuple[list[Node], list[Collection]]:
        tests, state = carries[1 : 1 + rows], unflatten(carries[1 + rows :], first)
        following = site.call(body_jaxpr, [*body_consts, *state])
        if rows > 1:
            following = [_advance(tests, *pair) for pair in zip(following, state, strict=True)]
        return with_tests(following), []

    last, _ = site.graph.loop(with_tests(first), body)
    return unflatten(last[1 + rows :], first)


def _advance(tests: list[Node], new: Value, old: Value) -> Value:
    """The rows of `new` whose test holds, and the other rows of `old`."""
    pairs = list(zip(flatten([new]), flatten([old]), strict=True))
    chosen = (tests[i * len(tests) // len(pairs)].choose(*pair) for i, pair in enumerate(pairs))
    return from_nodes(chosen, new.shape)


@rule("cond", takes_stored=True)
def _cond(site: Site, which: Value, *args: Value, branches: Any) -> list[Value]:
    graph, (index,) = site.graph, flatten([which])
    index = index.clamp(0, len(branches) - 1)
    if index.op == "const":
        return site.call(branches[int(index.attr)], args)
    results = flatten(site.filled(0, aval) for aval in site.outputs)
    for number, branch in enumerate(branches):

        def taken(branch: Any = branch) -> list[Node]:
            return flatten(site.call(branch, args))

        nodes, loops = graph.made, graph.loops_made
        guarded = graph.branch(index.eq(number), taken, results)
        # The guard itself makes one loop, and two nodes for each result.
        if graph.loops_made > loops + 1 or graph.made - nodes - 2 * len(results) > _CHEAP_BRANCH:
            results = guarded
        elif number == 0:
            results = taken()
        else:
            results = [
                index.eq(number).choose(*pair) for pair in zip(taken(), results, strict=True)
            ]
    return unflatten(results, site.outputs)


@rule("platform_index")
def _platform_index(site: Site, *, platforms: Any) -> Node:
    """The default branch of `platform_dependent`, since a kernel is not XLA's CPU or GPU code."""
    if None not in platforms:
        raise FuseError("it has no default branch")
    return site.graph.const(platforms.index(None), site.dtype)
