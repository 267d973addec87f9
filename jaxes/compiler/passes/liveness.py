"""What a program's outputs need, and the order to compute it in."""

from collections import defaultdict
from collections.abc import Iterable

from jaxes.compiler.ir import Loop, Node, Program, closure

# A guess at the iterations of a loop whose length is decided at run time.
_ASSUMED_TRIPS = 20


def needs(node: Node) -> Iterable[Node]:
    """The nodes that one depends on, through loops too."""
    if node.op in ("carry", "result"):
        loop, number = node.attr
        return loop.first[number], loop.following[number], loop.carries[0]
    if node.op == "collected":
        _, loop, number = node.attr
        _, start, values, initial, _ = loop.collections[number]
        return start, *values, *initial, loop.carries[0]
    return node.args


class Live:
    """The live nodes, in `order` by scope. A state field that nothing reads is not among them."""

    def __init__(self, program: Program) -> None:
        self.top = program.graph.top
        self.nodes = closure((node for output in program.outputs for node in output), needs)
        self.arguments = {node.attr[1] for node in self.nodes if node.op == "argument"}
        self.order: dict[Loop, list[Node | Loop]] = defaultdict(list)
        self.carried: dict[Loop, set[int]] = defaultdict(set)
        self.exits: dict[Loop, list[Node]] = defaultdict(list)  # its results and collected arrays
        for node in sorted(self.nodes, key=lambda node: node.id):
            if node.op in ("carry", "result"):
                self.carried[node.attr[0]].add(node.attr[1])
            if node.op in ("result", "collected"):
                self.exits[node.attr[-2]].append(node)
            elif node.op != "carry":
                self.order[node.scope].append(node)
        for loop in self.carried:
            assert loop.scope is not None
            self.order[loop.scope].append(loop)
        for steps in self.order.values():
            steps.sort(key=lambda step: step.id)

    def loops_in(self, scope: Loop) -> list[Loop]:
        return [step for step in self.order[scope] if isinstance(step, Loop)]

    def statements(self) -> int:
        """The number of operations in the code, each counted once however often it runs."""
        return sum(_weight(node) for node in self.nodes)

    def cost(self, scope: Loop) -> int:
        """Roughly how many operations one pass through `scope` executes."""
        return sum(map(self.cost_of, self.order[scope]))

    def cost_of(self, step: Node | Loop) -> int:
        return _weight(step) if isinstance(step, Node) else self.cost(step) * trips(step)


def trips(loop: Loop) -> int:
    return loop.trips or (1 if loop.is_branch else _ASSUMED_TRIPS)


def _weight(node: Node) -> int:
    return len(node.args) if node.op == "table" else int(node.op != "const")
