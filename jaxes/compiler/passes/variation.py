"""Which values differ across the batch. The rest are computed once, as scalars."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from jaxes.compiler.ir import Node, closure
from jaxes.compiler.passes.liveness import Live, needs


def varying_nodes(
    live: Live, batched_arguments: Sequence[bool], results: Iterable[Node] = ()
) -> set[Node]:
    """The nodes that depend on a batched argument, or on `results`, which always vary."""
    users = defaultdict(list)
    for node in live.nodes:
        for needed in needs(node):
            users[needed].append(node)
    batched = [n for n in live.nodes if n.op == "argument" and batched_arguments[n.attr[1]]]
    return closure([*batched, *results], users.__getitem__)
