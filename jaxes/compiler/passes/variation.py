"""Which values differ across the batch. The rest are computed once, as scalars."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from jaxes.compiler.ir import Node
from jaxes.compiler.passes.liveness import Live, needs


def varying_nodes(
    live: Live, batched_arguments: Sequence[bool], results: Iterable[Node] = ()
) -> set[Node]:
    """The nodes that depend on a batched argument, or on `results`, which always vary."""
    users = defaultdict(list)
    for node in live.nodes:
        for needed in needs(node):
            users[needed].append(node)
    pending = [n for n in live.nodes if n.op == "argument" and batched_arguments[n.attr[1]]]
    pending += results
    varying = set()
    while pending:
        node = pending.pop()
        if node not in varying:
            varying.add(node)
            pending.extend(users[node])
    return varying
