"""Take the products with a constant zero out of a physics loop, without hiding a NaN.

`0 * x` is NaN if x is NaN or infinite, so everywhere else it is computed as written. But a model's
sparse axes and inertias make such products up to half of a physics substep. There they become 0,
and one extra carry, the alarm, turns NaN if one of them would have put a NaN into the loop's state.
After the loop, the alarm turns every result that depends on those products into NaN.
A product whose NaN could reach the state only through a `where`, a table or an inner loop raises no
alarm. It is dropped only if it feeds the physics, and whatever could make its other factor
non-finite is also a real term in the sums of such products, so that it still arrives that way.

The alarm reads few values, since a finite sum or product shows that all its terms were finite.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import isfinite, nan
from typing import Any

from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxes.compiler.finiteness import (
    constant_unless_nan,
    origins_of_non_finite,
    passes_nan_from,
    passes_non_finite_from,
)
from jaxes.compiler.ir import F32, Collection, Loop, Node, Program, closure
from jaxes.compiler.passes.liveness import Live, needs
from jaxes.compiler.passes.loops import Rebuild, tighten_loops
from jaxes.compiler.simplify import is_const

# A physics loop has at least this many such products that all feed each other through its state.
# One rigid body brings about as many.
FEWEST_PRODUCTS = 100


def drop_zero_products(program: Program, live: Live) -> tuple[Program, Live]:
    constants, plans = constant_unless_nan(live.nodes), dict[Loop, _Plan]()
    for loop in sorted(live.carried, key=lambda loop: loop.id):  # inner loops first
        if loop.trips and all(node.op == "result" for node in live.exits[loop]):
            factors = _factors(loop, live.order[loop], constants)
            if len(factors) >= FEWEST_PRODUCTS and (coupled := _coupled(loop, live, factors)):
                inner = closure([loop], lambda x: [y for y in live.loops_in(x) if y not in plans])
                steps = (step for scope in inner - {loop} for step in live.order[scope])
                factors |= _factors(loop, steps, constants)
                plans[loop] = _Plan(program, live, loop, constants, factors, coupled)
    return tighten_loops(_Dropping(program, live, plans).program()) if plans else (program, live)


def _factors(
    loop: Loop, steps: Iterable[Node | Loop], constants: dict[Node, Any]
) -> dict[Node, Node]:
    """Each product with zero that these steps of a loop use, and its other factor."""
    factors = {}
    for node in steps:
        for arg in node.args if isinstance(node, Node) else ():
            is_hoisted = arg.scope.depth < loop.depth and arg.op != "const"
            if is_hoisted and isfinite(constants.get(arg, nan)):
                factors[arg] = arg  # it is computed before the loop, so it can be watched itself
            elif node in constants and arg not in constants and node.op == "mul":
                factors[node] = arg
    return factors


def _floats_within(loop: Loop, nodes: Iterable[Node]) -> list[Node]:
    return [x for x in nodes if x.dtype.kind == "f" and x.scope.depth >= loop.depth]


def _coupled(loop: Loop, live: Live, products: Iterable[Node]) -> list[Node]:
    """The largest group of products that all depend on each other, if it is large enough."""
    nodes = _floats_within(loop, live.nodes)
    users, used = zip(*((x.id, y.id) for x in nodes for y in needs(x)), strict=True)
    size = max(x.id for x in live.nodes) + 1
    links = coo_array(([True] * len(users), (users, used)), shape=(size, size))
    _, groups = connected_components(links, connection="strong")
    ((largest, count),) = Counter(groups[x.id] for x in products).most_common(1)
    return [x for x in products if groups[x.id] == largest and count >= FEWEST_PRODUCTS]


class _Plan:
    """Which products of a loop are `dropped`, what is `watched`, and which nodes are `affected`."""

    def __init__(
        self,
        program: Program,
        live: Live,
        loop: Loop,
        constants: dict[Node, Any],
        factors: dict[Node, Node],
        coupled: list[Node],
    ) -> None:
        self.loop, self.constants = loop, constants
        self.watched: list[Node] = []
        self._finite: set[Node] = set()  # unless the alarm is raised
        inside = _floats_within(loop, live.nodes)
        self._users = defaultdict(list)
        for node in [*inside, *live.exits[loop]]:
            for needed in needs(node):
                self._users[needed].append(node)
        inputs = [x for x in self._users if x.scope.depth < loop.depth and x.dtype.kind == "f"]
        self._origins = origins_of_non_finite([*inputs, *inside]) | set(loop.carries)
        self._origins.update(x for x in inputs if x.op not in ("const", "data"))

        # A NaN that `where` may discard must not raise the alarm.
        physics = closure(coupled, lambda x: needs(x) if x.scope.depth >= loop.depth else ())
        fatal = physics & closure(self._next_values(inside), passes_nan_from)
        alarming = closure((factors[x] for x in factors.keys() & fatal), self._terms)
        used = self._computed_anyway(program)
        self._watch(alarming & used)
        self._spare_carries(alarming)
        self._watch(x for x in alarming & self._doubtful() if x in self._origins)
        self._watch(x for x in alarming & self._doubtful() if not self._terms(x))
        sums = closure(factors, lambda x: [y for y in self._users[x] if y.op in ("add", "sub")])
        beside = closure(
            sums & used & physics, lambda x: () if x in constants else passes_non_finite_from(x)
        )
        hidden = self._doubtful(beside - constants.keys())
        self.dropped = {
            x: constants[x]
            for x, factor in factors.items()
            if factor in self._finite or (x in physics and factor not in hidden)
        }
        self.affected = closure(self.dropped, self._users.__getitem__)

    def _terms(self, node: Node) -> Iterable[Node]:
        """The operands that are finite if `node` is, once the products are gone."""
        is_computed = node.scope is self.loop and node not in self.constants
        return passes_non_finite_from(node) if is_computed else ()

    def _next_values(self, nodes: Iterable[Node]) -> list[Node]:
        carries = (x for x in nodes if x.op == "carry" and x.scope is self.loop)
        return [self.loop.following[x.attr[1]] for x in carries]

    def _computed_anyway(self, program: Program) -> set[Node]:
        """What each iteration still needs once the products are gone."""

        def remaining(node: Node) -> Iterable[Node]:
            return () if node in self.constants else needs(node)

        alive = closure((x for output in program.outputs for x in output), remaining)
        return closure(
            self._next_values(alive),
            lambda x: remaining(x) if x.scope.depth >= self.loop.depth else (),
        )

    def _watch(self, nodes: Iterable[Node]) -> None:
        for node in sorted(nodes, key=lambda x: -x.id):
            if node not in self._finite and node.op != "const":
                self.watched.append(node)
                self._finite |= closure([node], lambda x: set(self._terms(x)) - self._finite)

    def _spare_carries(self, alarming: set[Node]) -> None:
        """Watch only the first value of each carry whose updates are finite if the state is.

        A carry that only zeros multiply, such as a joint's angle, is then not computed in the loop.
        """
        doubtful = self._doubtful(closure(self._next_values(self._finite), self._terms))
        for number, carry in enumerate(self.loop.carries):
            unwatched = carry in alarming and carry not in self._finite
            if unwatched and self.loop.following[number] not in doubtful:
                self.watched.append(self.loop.first[number])
                self._finite.add(carry)

    def _doubtful(self, also_finite: Iterable[Node] = ()) -> set[Node]:
        """What may be non-finite without raising the alarm."""
        finite = self._finite.union(also_finite)
        origins = (x for x in self._origins - finite if x.dtype.kind == "f")
        return closure(origins, lambda x: set(self._users[x]) - finite)


class _Dropping(Rebuild):
    def __init__(self, old: Program, live: Live, plans: dict[Loop, _Plan]) -> None:
        super().__init__(old, live)
        self.plans = plans
        self.dropped = {
            x for loop, plan in plans.items() for x in plan.dropped if x.scope.depth >= loop.depth
        }
        self._parts: dict[Node, tuple[Node, Node]] = {}  # of a sum: its other terms, and its zeros

    def node(self, node: Node) -> Node:
        plan = self.plans.get(node.scope)
        zeros = sum(is_const(x, 0) for x in self.all(node.args[-2:]))
        if (zeros and node in self.dropped) or (zeros == 2 and plan and node.op == "select"):
            return self.graph.const(0, node.dtype)
        if plan and node.op == "add" and node.dtype.kind == "f":
            return self._sum(node, plan)
        new = super().node(node)
        return _doubled_early(new) if plan else new

    def _sum(self, node: Node, plan: _Plan) -> Node:
        """A sum with its zero products added last, so that rows with the same zeros share them."""
        nothing = self.graph.const(0, node.dtype)
        value = zeros = nothing
        for term in node.args:
            new = self.new[term]
            parts = (nothing, new) if plan.constants.get(term) == 0 else (new, nothing)
            more, more_zeros = self._parts.get(term, parts)
            value, zeros = value + more, zeros + more_zeros
        self._parts[node] = (value, zeros)
        return value + zeros

    def loop(self, loop: Loop) -> None:
        if loop not in self.plans:
            return super().loop(loop)
        plan, kept = self.plans[loop], sorted(self.live.carried[loop])
        hoisted = {x: self.new[x] for x in plan.dropped if x.scope.depth < loop.depth}
        watched = sorted(plan.watched, key=lambda x: x.id)

        def body(carries: list[Node]) -> tuple[list[Node], list[Collection]]:
            self.new.update(zip((loop.carries[i] for i in kept), carries, strict=False))
            self.new.update((x, self.graph.const(plan.dropped[x], x.dtype)) for x in hoisted)
            self.scope(loop)
            self.new.update(hoisted)
            alarm = _alarm(carries[-1], self.all(x for x in watched if x.scope is loop))
            return [*self.all(loop.following[i] for i in kept), alarm], []

        outside = self.all(x for x in watched if x.scope is not loop)
        first = [*self.all(loop.first[i] for i in kept), _alarm(self.graph.const(0, F32), outside)]
        (*results, alarm), _ = self.graph.loop(first, body, loop.trips)
        final = dict(zip(kept, results, strict=True))
        for node in self.live.exits[loop]:
            result = final[node.attr[1]]
            is_spoilt = node in plan.affected and node.dtype.kind == "f"
            self.new[node] = result - alarm.to(node.dtype) if is_spoilt else result


def _alarm(alarm: Node, values: Iterable[Node]) -> Node:
    """+0 while all the values are finite, so that subtracting it changes nothing, and else NaN."""
    for x in dict.fromkeys(values):
        if x.op != "const" or not isfinite(x.attr):
            alarm = (x if x.dtype == F32 else (x - x).to(F32)).fma(0, alarm)
    return alarm


def _doubled_early(node: Node) -> Node:
    """2 (a (b + c)) as a (2 (b + c)), since a rotation doubles three products of one sum."""
    if node.op == "neg":
        return -_doubled_early(node.args[0])
    if node.op == "mul" and is_const(node.args[1], 2) and node.args[0].op == "mul":
        a, total = node.args[0].args
        if total.op in ("add", "sub"):
            return a * (total * 2)
    return node
