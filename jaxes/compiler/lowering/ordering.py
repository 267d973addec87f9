"""Rules for sorting, as a fixed network of exchanges, and for finding the largest few."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxes.compiler.ir import BOOL, I32, Collection, Node
from jaxes.compiler.lowering.elementwise import total_order
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.reductions import from_rows, rows
from jaxes.compiler.lowering.values import Value

_LONGEST_SORTED_FOR_A_FEW, _FEW = 32, 32


def _exchanges(n: int) -> Iterator[tuple[int, int]]:
    """The pairs that sort `n` items, by Batcher's merge exchange (Knuth, algorithm 5.2.2M)."""
    top = 1 << max((n - 1).bit_length() - 1, 0)
    p = top
    while p:
        q, r, d = top, 0, p
        while d:
            yield from ((i, i + d) for i in range(n - d) if i & p == r)
            q, r, d = q // 2, p, q - p
        p //= 2


def _sorted(keys: Sequence[Sequence[Node]], payloads: Sequence[Sequence[Node]]) -> list[list[Node]]:
    """Each payload in the order of `keys`. Position is the last key, which makes it stable."""
    positions = [keys[0][0].graph.const(i, I32) for i in range(len(keys[0]))]
    records = [list(record) for record in zip(*keys, positions, *payloads, strict=True)]
    for i, j in _exchanges(len(records)):
        a, b, last = records[i], records[j], len(keys)
        swap = b[last] < a[last]
        for k in reversed(range(last)):
            swap = (b[k] < a[k]) | (b[k].eq(a[k]) & swap)
        records[i] = [swap.choose(y, x) for x, y in zip(a, b, strict=True)]
        records[j] = [swap.choose(x, y) for x, y in zip(a, b, strict=True)]
    return [list(column) for column in zip(*records, strict=True)][len(keys) + 1 :]


def _sort_key(x: Node) -> Node:
    """JAX sorts the two zeros as equal, and every NaN last."""
    if x.dtype.kind == "f":
        x = x.ne(x).choose(np.nan, x.eq(0).choose(0, x))
    return total_order(x)


@rule("sort")
def _sort(site: Site, *operands: np.ndarray, dimension: int, num_keys: int) -> list[Value]:
    lines = [
        _sorted([[_sort_key(x) for x in key] for key in columns[:num_keys]], columns)
        for columns in zip(*(rows(operand, [dimension]) for operand in operands), strict=True)
    ]
    return [from_rows(part, site.shape, dimension) for part in zip(*lines, strict=True)]


def _largest(row: list[Node], k: int) -> list[list[Node]]:
    """The `k` largest values and their positions, by a search for each. Its code is short."""
    graph, keys = row[0].graph, [total_order(x) for x in row]
    table, limits = graph.table(keys), np.iinfo(keys[0].dtype)

    def find_next(rank: Node, last: list[Node]) -> tuple[list[Node], list[Collection]]:
        def visit(count: Node, best: list[Node]) -> tuple[list[Node], list[Collection]]:
            position = len(row) - 1 - count  # backwards, so that the first of equals wins
            key = graph.load(table, 0, position)
            is_left = (key < last[0]) | (key.eq(last[0]) & (position > last[1]))
            wins = is_left & (key >= best[0])
            return [wins.choose(key, best[0]), wins.choose(position, best[1])], []

        found, _ = graph.repeat(len(row), [keys[0].like(limits.min), rank.like(0)], visit)
        return found, [Collection(k, rank, found[1:])]

    _, (ranked,) = graph.repeat(k, [keys[0].like(limits.max), graph.const(-1, I32)], find_next)
    positions, values = [graph.load(ranked, rank) for rank in range(k)], graph.table(row)
    return [[graph.load(values, 0, position) for position in positions], positions]


@rule("top_k")
def _top_k(site: Site, x: np.ndarray, *, k: int, axis: int) -> list[Value]:
    positions = [site.graph.const(i, I32) for i in range(x.shape[axis])]
    if len(positions) > _LONGEST_SORTED_FOR_A_FEW and k <= _FEW and x.flat[0].dtype != BOOL:
        lines = [_largest(row, k) for row in rows(x, [axis])]
    else:
        lines = [_sorted([[~total_order(v) for v in r]], [r, positions]) for r in rows(x, [axis])]
    return [from_rows([line[part][:k] for line in lines], site.shape, axis) for part in range(2)]
