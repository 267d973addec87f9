"""Rules for pooling, and for the derivatives of maximum and minimum pooling."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxes.compiler.ir import I32, Node
from jaxes.compiler.lowering.convolution import padded, sliding
from jaxes.compiler.lowering.elementwise import add, maximum, minimum, select
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.reductions import (
    Combine,
    extreme,
    pairwise,
    reduced,
    reduced_by_jaxpr,
    rows,
)
from jaxes.compiler.lowering.values import Stored, Value, elements, flatten, from_nodes

_WINDOW = "window_dimensions window_strides padding base_dilation window_dilation"


def _windows(x: Value, fill: Node, **window: Any) -> Stored:
    sizes, strides, padding, base_dilation, dilation = (window[name] for name in _WINDOW.split())
    whole = padded(x, fill, padding, base_dilation)
    return Stored(whole.array, sliding(whole.offsets, sizes, strides, dilation))


def _within(x: Value) -> range:
    """The axes within each window of `x`."""
    return range(len(x.shape), 2 * len(x.shape))


def _enter_pool(name: str, combine: Combine, identity: Callable[[np.dtype], Any]) -> None:
    @rule(name, takes_stored=True, reads=_WINDOW)
    def _(site: Site, x: Value, **window: Any) -> Value:
        windows = _windows(x, site.graph.const(identity(site.dtype), site.dtype), **window)
        return reduced(site, functools.partial(pairwise, combine), windows, _within(x))


_enter_pool("reduce_window_sum", add, lambda dtype: 0)
_enter_pool("reduce_window_max", maximum, functools.partial(extreme, highest=False))
_enter_pool("reduce_window_min", minimum, functools.partial(extreme, highest=True))


@rule("reduce_window", reads=_WINDOW, ignores="consts")
def _own_pool(site: Site, *args: np.ndarray, jaxpr: Any, **window: Any) -> list[Value]:
    arrays, first = args[: len(args) // 2], args[len(args) // 2 :]
    pairs = zip(arrays, flatten(first), strict=True)
    windows = [elements(_windows(x, fill, **window)) for x, fill in pairs]
    return reduced_by_jaxpr(site, jaxpr, [*windows, *first], _within(args[0]))


def _chosen(site: Site, x: Value, select_prim: Any, **window: Any) -> list[Node]:
    """For each window of `x`, which of its elements the pooling takes: the first of the best."""
    is_maximum = select_prim.name == "ge"
    fill = site.graph.const(extreme(site.dtype, highest=not is_maximum), site.dtype)
    chosen = []
    for best, *others in rows(elements(_windows(x, fill, **window)), _within(x)):
        number = site.graph.const(0, I32)
        for position, other in enumerate(others, 1):
            stays = best >= other if is_maximum else best <= other
            best, number = stays.choose(best, other), stays.choose(number, position)
        chosen.append(number)
    return chosen


@rule("select_and_scatter_add", reads="window_dimensions window_strides padding")
def _spread_over_chosen(
    site: Site, source: np.ndarray, x: np.ndarray, *, select_prim: Any, **window: Any
) -> Value:
    """The gradient: each window adds its element of `source` where its chosen element lies."""
    window["base_dilation"] = window["window_dilation"] = (1,) * x.ndim
    numbers = from_nodes((site.graph.const(i, I32) for i in range(x.size)), x.shape)
    places = rows(elements(_windows(numbers, site.graph.const(x.size, I32), **window)), _within(x))
    totals = [site.graph.const(0, site.dtype)] * (x.size + 1)  # the last is for the padding
    chosen = _chosen(site, x, select_prim, **window)
    for value, number, row in zip(source.flat, chosen, places, strict=True):
        for position, place in enumerate(row):
            totals[place.attr] += number.eq(position).choose(value, 0)
    return from_nodes(totals, x.shape)


@rule("select_and_gather_add", reads=_WINDOW)
def _take_chosen(
    site: Site, tangents: np.ndarray, x: np.ndarray, *, select_prim: Any, **window: Any
) -> Value:
    """The forward derivative: the tangent of each window's chosen element."""
    windows = elements(_windows(tangents, site.graph.const(0, site.dtype), **window))
    pairs = zip(_chosen(site, x, select_prim, **window), rows(windows, _within(x)), strict=True)
    return from_nodes((select(number, *row) for number, row in pairs), site.shape)
