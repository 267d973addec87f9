"""Orders of computing: one that keeps few values alive at once, and one that hides latency."""

import itertools
from collections.abc import Iterator

from jaxes.compiler.ir import Loop, Node


def depth_first(steps: list[Node | Loop]) -> Iterator[Node | Loop]:
    """`steps`, reordered to finish one result before the next. Nothing moves past a loop.

    Array code does each operation for all of a model's bodies before the next, so in its own
    order nearly every value is spilled.
    """
    for _, run in itertools.groupby(steps, type):
        waiting = dict.fromkeys(run)
        read = {arg for step in waiting if isinstance(step, Node) for arg in step.args}
        pending = [step for step in reversed(waiting) if step not in read]
        while pending:
            step = pending[-1]
            args = step.args if isinstance(step, Node) and step in waiting else ()
            if missing := [arg for arg in args if arg in waiting]:
                pending += sorted(missing, key=lambda arg: -arg.id)
                continue
            pending.pop()
            if step in waiting:
                del waiting[step]
                yield step


def breadth_first(steps: list[Node]) -> list[Node]:
    """`steps`, reordered so that independent chains of operations advance together."""
    depths: dict[Node, int] = {}
    for step in steps:
        depths[step] = 1 + max((depths.get(arg, 0) for arg in step.args), default=0)
    return sorted(steps, key=depths.__getitem__)
