"""Work on arrays that are too large to unroll, as loops over memory."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxes.compiler.ir import Collection, Node
from jaxes.compiler.lowering.values import Stored, Value, each, elements, rearranged, strided

LARGEST_UNROLLED = 4096
LARGEST_BLOCK = 256
# Past this many elements, an operation that expands to many instructions becomes a loop.
_WIDEST_UNROLLED = 16


def by_blocks(f: Callable[..., list[Node]], values: Sequence[Value], leading: int) -> Node:
    """Loop over the first `leading` axes, and collect what `f` makes of each value's block."""
    shape, sources = values[0].shape, [strided(value) for value in values]
    trips, inner = math.prod(shape[:leading]), shape[leading:]

    def body(count: Node, _: list[Node]) -> tuple[list[Node], list[Collection]]:
        start: list[Node | None] = [
            (count / math.prod(shape[axis + 1 : leading])).apply("rem", shape[axis])
            for axis in range(leading)
        ]
        start += [None] * len(inner)
        places = [(0,) * leading + within for within in np.ndindex(inner)]
        results = f(*([source.read(start, place) for place in places] for source in sources))
        return [], [Collection(trips * len(results), count * len(results), results)]

    return sources[0].array.graph.repeat(trips, [], body)[1][0]


def blockwise(f: Callable[..., list[Node]], *values: Value) -> Node:
    """`by_blocks`, with the largest blocks that are worth unrolling."""
    shape = values[0].shape
    leading = min(k for k in range(len(shape) + 1) if math.prod(shape[k:]) <= LARGEST_BLOCK)
    return by_blocks(f, values, leading)


def mapped(f: Callable[..., Node], *values: Value) -> Value:
    """`f` of each element, with broadcasting: unrolled for small arrays, and else as a loop."""
    shape = np.broadcast_shapes(*(value.shape for value in values))
    if math.prod(shape) <= LARGEST_UNROLLED:
        return each(f, *values)
    wide = [rearranged(value, lambda x: np.broadcast_to(x, shape)) for value in values]
    return Stored.whole(blockwise(lambda *blocks: list(map(f, *blocks)), *wide), shape)


def each_in_loop(f: Callable[..., Sequence[Node]], outputs: int, *values: Value) -> list[Value]:
    """`f` of each element, for an `f` so long that many copies would slow the compilation."""
    arrays = np.broadcast_arrays(*map(elements, values))
    shape, size = arrays[0].shape, arrays[0].size
    distinct = {
        tuple(x.id for x in args)
        for args in zip(*(array.flat for array in arrays), strict=True)
        if any(x.op != "const" for x in args)
    }
    if len(distinct) <= _WIDEST_UNROLLED:
        if outputs == 1:
            return [each(lambda *args: f(*args)[0], *arrays)]
        return each(lambda *args: tuple(f(*args)), *arrays, outputs=outputs)
    sources = [
        array.flat[0] if all(x is array.flat[0] for x in array.flat) else strided(array.ravel())
        for array in arrays
    ]

    def body(i: Node, _: list[Node]) -> tuple[list[Node], list[Collection]]:
        results = f(*(x if isinstance(x, Node) else x.read([i], [0]) for x in sources))
        return [], [Collection(size, i, [result]) for result in results]

    _, collected = arrays[0].flat[0].graph.repeat(size, [], body)
    return [Stored.whole(array, shape) for array in collected]
