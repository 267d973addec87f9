"""The intermediate form: typed scalar operations, read-only arrays and one kind of loop.

Arithmetic on a `Node` adds nodes to its `Graph`, which shares equal ones and places each in the
outermost loop that can compute it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jaxes.compiler.failure import FuseError

BOOL, I32, U32 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.uint32)
I64, U64 = np.dtype(np.int64), np.dtype(np.uint64)
F16, F32, F64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
# Reached after a few seconds, so a program that is far too large is refused quickly.
MOST_OPERATIONS = 1_500_000
_COMMUTATIVE = frozenset({"add", "mul", "min", "max", "and", "or", "xor", "eq", "ne"})


def closure[T](start: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    """Everything that can be reached from `start`."""
    found, pending = set(), list(start)
    while pending:
        item = pending.pop()
        if item not in found:
            found.add(item)
            pending += neighbours(item)
    return found


def _operator(op: str) -> Callable[[Node, Any], Node]:
    return lambda node, other: node.graph.op(op, node.dtype, (node, node.like(other)))


def _comparison(op: str) -> Callable[[Node, Any], Node]:
    return lambda node, other: node.graph.op(op, BOOL, (node, node.like(other)))


class Node:
    """One value of one batch element. Equal operations on equal arguments are the same node.

    Besides arithmetic, `op` is one of:

        const      `attr` is the value
        load       element `attr` + `args[1]` (if there is one) of the array `args[0]`
        carry      value `attr[1]` of the loop `attr[0]`, as an iteration starts
        result     the same value once the loop has ended
        libm       the C function named `attr`

    or an array, whose `attr[0]` is its length:

        argument   the kernel's argument number `attr[1]`
        data       the constant bytes `attr[1]`
        table      the scalars `args`
        collected  what the loop `attr[1]` wrote to its collection number `attr[2]`

    `scope` is the loop that the node is computed in: the innermost one that it depends on.
    `is_zero` says that the value is 0 unless it is NaN, as `0 * x` is.
    """

    __slots__ = ("args", "attr", "dtype", "graph", "id", "is_zero", "op", "scope")
    __array_priority__ = 1  # numpy scalars leave arithmetic with a node to the node

    def __init__(
        self, graph: Graph, op: str, dtype: np.dtype, args: tuple[Node, ...], attr: Any, scope: Loop
    ) -> None:
        self.graph, self.op, self.dtype = graph, op, dtype
        self.args, self.attr, self.scope = args, attr, scope
        self.id = graph.next_id()
        if op == "mul":
            self.is_zero: bool = args[0].is_zero or args[1].is_zero
        elif op in ("add", "sub", "select"):
            self.is_zero = args[-2].is_zero and args[-1].is_zero
        else:
            self.is_zero = args[0].is_zero if op == "neg" else op == "const" and not attr

    def like(self, value: Any) -> Node:
        return value if isinstance(value, Node) else self.graph.const(value, self.dtype)

    def apply(self, op: str, *others: Any) -> Node:
        return self.graph.op(op, self.dtype, (self, *map(self.like, others)))

    def choose(self, if_true: Any, if_false: Any) -> Node:
        """`where(self, if_true, if_false)`. One of the two must be a node, to give the type."""
        typed = if_true if isinstance(if_true, Node) else if_false
        args = (self, typed.like(if_true), typed.like(if_false))
        return self.graph.op("select", typed.dtype, args)

    def to(self, dtype: np.dtype) -> Node:
        """Convert the value. A float must be within an integer type's range."""
        if dtype == BOOL:
            return self if self.dtype == BOOL else self.ne(0)
        return self if dtype == self.dtype else self.graph.op("convert", dtype, (self,))

    def bits(self, dtype: np.dtype) -> Node:
        return self if dtype == self.dtype else self.graph.op("bitcast", dtype, (self,))

    def clamp(self, low: Any, high: Any) -> Node:
        return self.apply("max", low).apply("min", high)

    def fma(self, factor: Any, addend: Any) -> Node:
        """`self * factor + addend`, rounded once."""
        return self.apply("fma", factor, addend)

    eq, ne = _comparison("eq"), _comparison("ne")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__ = _operator("sub")
    __truediv__ = _operator("div")  # of integers it truncates, and must not divide by 0 or overflow
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    # A shift's count must be below the width. To the right, it is arithmetic for signed types.
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")

    def __gt__(self, other: Any) -> Node:
        return self.like(other) < self

    def __ge__(self, other: Any) -> Node:
        return self.like(other) <= self

    def __rsub__(self, other: Any) -> Node:
        return self.like(other) - self

    def __rtruediv__(self, other: Any) -> Node:
        return self.like(other) / self

    def __neg__(self) -> Node:
        return self.apply("neg")

    def __abs__(self) -> Node:
        return self.apply("abs")

    def __invert__(self) -> Node:
        return self.apply("not")

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value until the kernel runs")


class Collection(NamedTuple):
    """Each iteration writes `values` to an array of `length`, from `start` on.

    A scatter's array holds `initial` beforehand, and its writes may `merge` with what is there.
    """

    length: int
    start: Node
    values: list[Node]
    initial: Sequence[Node] = ()
    merge: str | None = None  # an operation of the old value and the new


@dataclass(eq=False)
class Loop:
    """Repeats while carry 0 is true. The kernel's top level is a loop with no parent."""

    scope: Loop | None = None
    depth: int = 0
    trips: int | None = None  # known, at least 1, and the same for the whole batch
    is_branch: bool = False  # runs once or not at all, so nothing is hoisted out of it
    id: int = 0  # larger than that of everything it needs
    first: list[Node] = field(default_factory=list)
    carries: list[Node] = field(default_factory=list)
    following: list[Node] = field(default_factory=list)
    collections: list[Collection] = field(default_factory=list)


class Buffer(NamedTuple):
    """An argument or output of one batch element."""

    dtype: np.dtype
    size: int


@dataclass(eq=False)
class Program:
    graph: Graph
    arguments: list[Buffer]
    results: list[Buffer]
    outputs: list[list[Node]]  # each result's elements, or the one `collected` array that it is

    @property
    def written_by_loops(self) -> dict[Node, int]:
        """The `collected` arrays among the outputs, with their results' numbers."""
        return {x[0]: n for n, x in enumerate(self.outputs) if x and x[0].op == "collected"}


class Style(NamedTuple):
    """How array operations become scalar ones. It changes only their speed and rounding."""

    # Enough running sums of a matrix product to hide a multiply-add's latency, and few enough to
    # stay in registers.
    sums_at_once: int = 16
    # Whether all but the smallest arrays are worked on by loops. That suits a neural network.
    # Physics is better unrolled, since its constants then fold.
    prefers_loops: bool = False
    # Independent chains of operations that a loop works on side by side, to hide their latency.
    chains: int = 1


type Body = Callable[[list[Node]], tuple[list[Node], list[Collection]]]
type Simplifier = Callable[[str, np.dtype, tuple[Node, ...]], Node | None]


class Graph:
    """The maker of a program's nodes and loops. `simplify` may replace each new operation."""

    def __init__(self, simplify: Simplifier, exact_nans: bool = False) -> None:
        self._simplify = simplify
        self.exact_nans = exact_nans  # whether a NaN must have the sign that XLA gives it
        self.style = Style()
        self.top = Loop()
        self.current = self.top  # the loop being built
        self.made = self.loops_made = 0
        self.arguments: list[Buffer] = []
        self.passed: dict[int, tuple[Any, Any]] = {}  # by id: a captured array, and its argument
        self.masks: dict[int, tuple[Any, Any]] = {}  # by id: a float array, and its booleans
        self._floor = self.top  # the innermost open branch
        self._operations = 0
        self._shared: dict[tuple[Any, ...], Any] = {}
        self._leaves: dict[tuple[Any, ...], Node] = {}

    def next_id(self) -> int:
        self.made += 1
        return self.made

    def const(self, value: Any, dtype: np.dtype) -> Node:
        value = dtype.type(value)
        return self.leaf("const", dtype, value, identity=value.tobytes())

    def data(self, values: np.ndarray) -> Node:
        return self.leaf("data", values.dtype, (values.size, values.tobytes()))

    def argument(self, buffer: Buffer) -> Node:
        self.arguments.append(buffer)
        return self.leaf("argument", buffer.dtype, (buffer.size, len(self.arguments) - 1))

    def leaf(self, op: str, dtype: np.dtype, attr: Any, identity: Any = None) -> Node:
        key = (op, dtype, attr if identity is None else identity)
        if key not in self._leaves:
            self._leaves[key] = Node(self, op, dtype, (), attr, self.top)
        return self._leaves[key]

    def op(self, op: str, dtype: np.dtype, args: tuple[Node, ...], attr: Any = None) -> Node:
        self.spend(1)
        if op in _COMMUTATIVE:
            a, b = args
            if a.op == "const" or (b.op != "const" and b.id < a.id):
                args = (b, a)
        simpler = self._simplify(op, dtype, args)
        return self._share(op, dtype, args, attr) if simpler is None else simpler

    def table(self, values: Sequence[Node]) -> Node:
        dtype = values[0].dtype
        if all(value.op == "const" for value in values):
            return self.data(np.array([value.attr for value in values], dtype))
        self.spend(len(values))
        return self._share("table", dtype, tuple(values), (len(values),))

    def load(self, array: Node, offset: int, index: Node | None = None) -> Node:
        """Element `offset + index`, which the caller keeps inside the array."""
        if index is not None and index.op != "const":
            return self.op("load", array.dtype, (array, index), offset)
        offset += 0 if index is None else int(index.attr)
        if array.op == "table":
            return array.args[offset]
        if array.op == "data":
            return self.const(np.frombuffer(array.attr[1], array.dtype)[offset], array.dtype)
        key = ("load", array.id, offset)
        if key not in self._leaves:
            self._leaves[key] = Node(self, "load", array.dtype, (array,), offset, array.scope)
        return self._leaves[key]

    def loop(
        self, first: list[Node], body: Body, trips: int | None = None, is_branch: bool = False
    ) -> tuple[list[Node], list[Node]]:
        """The final carries and the collected arrays of a loop that runs while carry 0 is true."""
        outside, floor, shared = self.current, self._floor, len(self._shared)
        loop = self.current = Loop(outside, outside.depth + 1, trips, is_branch, first=first)
        self._floor = loop if is_branch else floor
        loop.carries = [
            Node(self, "carry", x.dtype, (), (loop, i), loop) for i, x in enumerate(first)
        ]
        self.loops_made += 1
        loop.following, loop.collections = body(loop.carries)
        while is_branch and len(self._shared) > shared:
            self._shared.popitem()
        self.current, self._floor, loop.id = outside, floor, self.next_id()
        results = [
            Node(self, "result", x.dtype, (), (loop, i), outside) for i, x in enumerate(first)
        ]
        arrays = [
            Node(self, "collected", each.values[0].dtype, (), (each.length, loop, i), outside)
            for i, each in enumerate(loop.collections)
        ]
        return results, arrays

    def repeat(
        self,
        trips: int,
        first: list[Node],
        body: Callable[[Node, list[Node]], tuple[list[Node], list[Collection]]],
    ) -> tuple[list[Node], list[Node]]:
        """A loop of `trips` >= 1 iterations. `body` takes the iteration number and carries."""

        def counted(carries: list[Node]) -> tuple[list[Node], list[Collection]]:
            following, collections = body(carries[1], carries[2:])
            count = carries[1] + 1
            return [count < trips, count, *following], collections

        start = [self.const(True, BOOL), self.const(0, I32), *first]
        results, arrays = self.loop(start, counted, trips)
        return results[2:], arrays

    def branch(
        self, condition: Node, taken: Callable[[], list[Node]], otherwise: list[Node]
    ) -> list[Node]:
        """`taken()` where `condition` holds. It runs only if some element of the batch needs it."""
        if condition.op == "const":
            return taken() if condition.attr else otherwise
        results, _ = self.loop(
            [condition, *otherwise],
            lambda _: ([condition.like(False), *taken()], []),
            is_branch=True,
        )
        return results[1:]

    def here(self) -> Callable[[], contextlib.AbstractContextManager[None]]:
        """A way back to the present loop, to add to it while an inner one is being built."""
        place = self.current, self._floor

        @contextlib.contextmanager
        def back() -> Iterator[None]:
            inner = self.current, self._floor, self._shared
            if self._floor is not place[1]:
                self._shared = {}  # what an open branch has computed does not exist outside it
            self.current, self._floor = place
            yield
            self.current, self._floor, self._shared = inner

        return back

    def once(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """Share a computation that holds a loop, which `op` cannot recognise as a repeat."""
        key = (*key, self.current)
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def spend(self, operations: int) -> None:
        self._operations += operations
        if self._operations > MOST_OPERATIONS:
            raise FuseError(f"the program is too large: over {MOST_OPERATIONS:,} scalar operations")

    def _share(self, op: str, dtype: np.dtype, args: tuple[Node, ...], attr: Any) -> Node:
        key = (op, dtype, attr, *[arg.id for arg in args])
        node = self._shared.get(key)
        if node is None:
            scope = self._floor
            for arg in args:
                if arg.scope.depth > scope.depth:
                    scope = arg.scope
            node = self._shared[key] = Node(self, op, dtype, args, attr, scope)
        return node
