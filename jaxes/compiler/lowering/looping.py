"""Work on arrays that are too large to unroll, as loops over memory."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxes.compiler.ir import Collection, Graph, Node
from jaxes.compiler.lowering.values import (
    Stored,
    Value,
    as_stored,
    each,
    elements,
    evenly_spaced,
    from_nodes,
    rearranged,
    strided,
)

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


def largest_block(graph: Graph) -> int:
    return _WIDEST_UNROLLED if graph.style.prefers_loops else LARGEST_BLOCK


def graph_of(x: Value) -> Graph:
    if isinstance(x, Pending):
        return x.graph
    return x.array.graph if isinstance(x, Stored) else x.flat[0].graph


def blockwise(f: Callable[..., list[Node]], *values: Value) -> Node:
    """`by_blocks`, with the largest blocks that are worth unrolling."""
    shape, most = values[0].shape, largest_block(graph_of(values[0]))
    leading = min(k for k in range(len(shape) + 1) if math.prod(shape[k:]) <= most)
    if leading == len(shape) and shape[-1] % (chains := graph_of(values[0]).style.chains) == 0:
        split = functools.partial(np.reshape, shape=(*shape[:-1], -1, chains))
        values = tuple(rearranged(value, split) for value in values)
    return by_blocks(f, values, leading)


class Pending(Stored):
    """`f` of each element of `operands`. Its loop is written only once something reads the array.

    Until then, further operations on each element join it, so a chain of them is one loop.
    """

    def __init__(self, graph: Graph, f: Callable[..., Node], operands: Sequence[Value]) -> None:
        self.graph, self.shape = graph, operands[0].shape
        self._f, self._operands, self._place = f, operands, graph.here()
        self._offsets = np.arange(math.prod(self.shape)).reshape(self.shape)

    @functools.cached_property
    def array(self) -> Node:  # type: ignore[override]
        joined: dict[int, Pending] = {}
        sources: dict[int, Value] = {}

        def visit(x: Value) -> None:
            if not isinstance(x, Pending) or "array" in vars(x):
                sources[id(x)] = x
            elif id(x) not in joined:
                for operand in x._operands:
                    visit(operand)
                joined[id(x)] = x

        def compute(*nodes: Node) -> Node:
            known = dict(zip(sources, nodes, strict=True))
            for key, x in joined.items():
                known[key] = x._f(*(known[id(operand)] for operand in x._operands))
            return known[id(self)]

        visit(self)
        with self._place():
            return blockwise(lambda *blocks: list(map(compute, *blocks)), *sources.values())


def mapped(f: Callable[..., Node], *values: Value) -> Value:
    """`f` of each element, with broadcasting: unrolled for small arrays, and else as a loop."""
    shape = np.broadcast_shapes(*(value.shape for value in values))
    size = math.prod(shape)
    if size <= _WIDEST_UNROLLED:
        return each(f, *values)
    graph = graph_of(values[0])
    if size < LARGEST_UNROLLED and not graph.style.prefers_loops:
        return each(f, *values)
    widen = functools.partial(np.broadcast_to, shape=shape)
    return Pending(graph, f, [x if x.shape == shape else rearranged(x, widen) for x in values])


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
    graph, readers = arrays[0].flat[0].graph, [_reader(array.ravel()) for array in arrays]
    chains = graph.style.chains

    def body(count: Node, _: list[Node]) -> tuple[list[Node], list[Collection]]:
        # The last block overlaps the one before it, rather than running past the end.
        start = count if chains == 1 else (count * chains).apply("min", size - chains)
        results = [f(*(read(start, more) for read in readers)) for more in range(chains)]
        return [], [Collection(size, start, list(nodes)) for nodes in zip(*results, strict=True)]

    _, collected = graph.repeat(-(-size // chains), [], body)
    return [Stored.whole(array, shape) for array in collected]


def _reader(row: np.ndarray) -> Callable[[Node, int], Node]:
    """A function that gives element `start + more` of `row`, inside a loop."""
    if all(x is row[0] for x in row):
        return lambda start, more: row[0]
    if all(x.op == "add" for x in row):  # a layer's bias is better added in the loop
        terms = [as_stored(from_nodes((x.args[k] for x in row), row.shape)) for k in range(2)]
        a, b = (term and evenly_spaced(term) for term in terms)
        if a and b:
            return lambda start, more: a.read([start], [more]) + b.read([start], [more])
    source = strided(row)
    return lambda start, more: source.read([start], [more])
