"""Loops for a game's map: a large array of whole numbers, of which a step changes a few cells.

Unrolled, each change would be a select for every cell.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxes.compiler.ir import I32, Node
from jaxes.compiler.lowering.looping import LARGEST_BLOCK, LARGEST_UNROLLED, by_blocks, mapped
from jaxes.compiler.lowering.values import Stored, Value


def is_map(aval: Any) -> bool:
    return getattr(aval.dtype, "kind", "") in list("biu") and aval.size >= LARGEST_UNROLLED


def with_cell(x: Value, place: Node, value: Node) -> Value:
    """`x` with `value` at `place`, which counts its elements in order and may lie outside."""
    places = Stored.whole(place.graph.data(np.arange(math.prod(x.shape), dtype=I32)), x.shape)
    return mapped(lambda old, here: here.eq(place).choose(value, old), x, places)


def has_short_rows(x: Value) -> bool:
    return len(x.shape) > 1 and x.shape[-1] <= LARGEST_BLOCK


def by_rows(f: Callable[[list[Node]], Node], x: Value) -> Value:
    """`f` of each row along the last axis."""
    return Stored.whole(by_blocks(lambda row: [f(row)], [x], len(x.shape) - 1), x.shape[:-1])
