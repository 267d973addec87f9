"""Take out of each loop what it does not need to repeat."""

from collections.abc import Iterable

from jaxes.compiler.ir import Collection, Graph, Loop, Node, Program, closure
from jaxes.compiler.passes.liveness import Live, needs
from jaxes.compiler.simplify import simplify


def tighten_loops(program: Program) -> tuple[Program, Live]:
    """Rebuild the program until these two rewrites change nothing more.

    A carry that never changes becomes its first value, which may then fold: a body's mass, say.
    What only the last iteration's result needs is computed once, after the loop: joint angles
    that the physics reports at every substep but never reads.
    """
    while True:
        live = Live(program)
        rebuild = Rebuild(program, live)
        if not any(rebuild.steady(loop) or rebuild.sunk(loop) for loop in live.carried):
            return program, live
        program = rebuild.program()


class Rebuild:
    """A copy of a program's live nodes, which are simplified again as they are made."""

    def __init__(self, old: Program, live: Live) -> None:
        self.old, self.live, self.graph = old, live, Graph(simplify, old.graph.exact_nans)
        self.new: dict[Node, Node] = {}

    def program(self) -> Program:
        self.scope(self.live.top)
        outputs = [self.all(output) for output in self.old.outputs]
        return Program(self.graph, self.old.arguments, self.old.results, outputs)

    def steady(self, loop: Loop) -> set[int]:
        """The numbers of the carries that never change."""
        return {
            i
            for i in self.live.carried[loop] - {0}
            if loop.following[i] is loop.carries[i] or loop.following[i] is loop.first[i]
        }

    def sunk(self, loop: Loop) -> set[Node]:
        """Plain operations of a counted loop that no later iteration depends on."""
        if loop.trips is None:
            return set()
        carried = self.live.carried[loop]
        pending = [loop.following[i] for i in carried if loop.carries[i] in self.live.nodes]
        for step in self.live.order[loop]:
            if isinstance(step, Loop):
                pending += self.live.exits[step]
            elif step.op in ("load", "table"):
                pending.append(step)
        for array in self.live.exits[loop]:
            pending += needs(array) if array.op == "collected" else ()
        repeated = closure(pending, lambda x: needs(x) if x.scope.depth >= loop.depth else ())
        return {s for s in self.live.order[loop] if isinstance(s, Node) and s not in repeated}

    def all(self, nodes: Iterable[Node]) -> list[Node]:
        return [self.new[node] for node in nodes]

    def scope(self, scope: Loop, skip: Iterable[Node] = ()) -> None:
        for step in self.live.order[scope]:
            if isinstance(step, Loop):
                self.loop(step)
            elif step not in skip:
                self.new[step] = self.node(step)

    def node(self, node: Node) -> Node:
        args = self.all(node.args)
        if node.op == "const":
            return self.graph.const(node.attr, node.dtype)
        if node.op == "load":
            return self.graph.load(args[0], node.attr, *args[1:])
        if node.op == "table":
            return self.graph.table(args)
        if not args:
            return self.graph.leaf(node.op, node.dtype, node.attr)
        return self.graph.op(node.op, node.dtype, tuple(args), node.attr)

    def loop(self, loop: Loop) -> None:
        steady, sunk = self.steady(loop), self.sunk(loop)
        kept = [
            i for i in sorted(self.live.carried[loop] - steady) if loop.following[i] not in sunk
        ]
        arrays = [node for node in self.live.exits[loop] if node.op == "collected"]
        late = sorted(sunk, key=lambda node: node.id)
        leaving = [loop.following[i] for i in kept]
        inputs = dict.fromkeys(x for node in late for x in node.args if x.scope is loop)
        known = sunk | set(leaving)
        extra = [x for x in inputs if x not in known]

        def body(carries: list[Node]) -> tuple[list[Node], list[Collection]]:
            self.new.update(zip((loop.carries[i] for i in kept), carries, strict=False))
            self.new.update((loop.carries[i], self.new[loop.first[i]]) for i in steady)
            self.scope(loop, skip=sunk)
            collections = [loop.collections[array.attr[2]] for array in arrays]
            return self.all(leaving + extra), [
                Collection(
                    c.length, self.new[c.start], self.all(c.values), self.all(c.initial), c.merge
                )
                for c in collections
            ]

        first = self.all(loop.first[i] for i in kept) + [
            self.graph.const(0, x.dtype) for x in extra
        ]
        results, collected = self.graph.loop(first, body, loop.trips, loop.is_branch)
        self.new.update(zip(arrays, collected, strict=True))
        final = dict(zip(kept, results, strict=False))
        final.update((i, self.new[loop.first[i]]) for i in steady)
        # From here on, a value of the loop stands for what it was in the last iteration.
        self.new.update(p for p in zip(leaving + extra, results, strict=True) if p[0].scope is loop)
        for node in late:
            self.new[node] = self.node(node)
        for node in self.live.exits[loop]:
            if node.op == "result":
                i = node.attr[1]
                self.new[node] = final[i] if i in final else self.new[loop.following[i]]
