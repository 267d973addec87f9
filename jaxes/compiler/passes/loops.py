"""Take out of each loop what it does not need to repeat."""

from collections.abc import Container, Iterable

from jaxes.compiler.ir import Collection, Graph, Loop, Node, Program, closure
from jaxes.compiler.passes.liveness import Live, needs
from jaxes.compiler.simplify import simplify

# The operations that a branch must skip to be worth its test, and the choice of each of its values.
_BRANCH, _VALUE_OF_A_BRANCH = 200, 20


def tighten_loops(program: Program) -> tuple[Program, Live]:
    """Rebuild the program until these three rewrites change nothing more.

    A carry that never changes becomes its first value, which may then fold: a body's mass, say.
    What only the last iteration's result needs is computed once, after the loop: joint angles
    that the physics reports at every substep but never reads. What only the next iteration needs
    is skipped if there is none: the direction of a solver's next step.
    """
    while True:
        live = Live(program)
        rebuild = Rebuild(program, live)
        rewrites = (rebuild.steady, rebuild.sunk, rebuild.deferred)
        if not any(found(loop) for found in rewrites for loop in live.carried):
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

    def deferred(self, loop: Loop) -> set[Node | Loop]:
        """The steps of an open-ended loop that its last iteration does not need."""
        live = self.live
        if loop.trips or loop.is_branch or any(x.op == "collected" for x in live.exits[loop]):
            return set()
        # A lane that has ended goes on with stale values, on which such a loop might never end.
        if any(not (x.trips or x.is_branch) for x in closure(live.loops_in(loop), live.loops_in)):
            return set()

        def needs_now(node: Node) -> Iterable[Node]:
            if node.scope.depth < loop.depth or (node.op == "carry" and node.scope is loop):
                return ()
            leaves_a_loop = node.op in ("result", "collected")
            return [*needs(node), *live.exits[node.attr[-2]]] if leaves_a_loop else needs(node)

        numbers = [0, *(result.attr[1] for result in live.exits[loop])]
        needed = closure((loop.following[i] for i in numbers), needs_now)
        steps = {
            step
            for step in live.order[loop]
            if (step if isinstance(step, Node) else live.exits[step][0]) not in needed
        }
        cost = sum(live.cost_of(x) for x in steps if isinstance(x, Node) or not x.is_branch)
        values = sum(loop.following[i] not in needed for i in live.carried[loop])
        return steps if cost >= _BRANCH + _VALUE_OF_A_BRANCH * values else set()

    def all(self, nodes: Iterable[Node]) -> list[Node]:
        return [self.new[node] for node in nodes]

    def scope(self, scope: Loop, skip: Container[Node | Loop] = ()) -> None:
        for step in (step for step in self.live.order[scope] if step not in skip):
            if isinstance(step, Loop):
                self.loop(step)
            else:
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
        steady, sunk, deferred = self.steady(loop), self.sunk(loop), self.deferred(loop)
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
            self.scope(loop, skip=sunk | deferred)
            if deferred:
                self._if_continuing(loop, deferred, leaving)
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

    def _if_continuing(self, loop: Loop, steps: set[Node | Loop], leaving: list[Node]) -> None:
        """Copy `steps` into a branch that only a lane with another iteration to go takes."""
        late = [x for x in leaving if x.scope is loop and x not in self.new]

        def taken() -> list[Node]:
            self.scope(loop, skip=set(self.live.order[loop]) - steps)
            return self.all(late)

        continues = self.new[loop.carries[0]] & self.new[loop.following[0]]
        values = self.graph.branch(continues, taken, [self.graph.const(0, x.dtype) for x in late])
        self.new.update(zip(late, values, strict=True))
