"""The intermediate form: typed scalar operations, read-only arrays and one kind of loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxes.compiler.graph import Graph

BOOL, I32, U32 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.uint32)
I64, U64 = np.dtype(np.int64), np.dtype(np.uint64)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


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
    """

    __slots__ = ("args", "attr", "dtype", "graph", "id", "op", "scope")
    __array_priority__ = 1  # numpy scalars leave arithmetic with a node to the node

    def __init__(
        self, graph: Graph, op: str, dtype: np.dtype, args: tuple[Node, ...], attr: Any, scope: Loop
    ) -> None:
        self.graph, self.op, self.dtype = graph, op, dtype
        self.args, self.attr, self.scope = args, attr, scope
        self.id = graph.next_id()

    def like(self, value: Any) -> Node:
        return value if isinstance(value, Node) else self.graph.const(value, self.dtype)

    def apply(self, op: str, *others: Any) -> Node:
        return self.graph.op(op, self.dtype, (self, *map(self.like, others)))

    def compare(self, op: str, other: Any) -> Node:
        return self.graph.op(op, BOOL, (self, self.like(other)))

    def choose(self, if_true: Any, if_false: Any) -> Node:
        """At least one of the two must be a node, to give the type."""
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

    def eq(self, other: Any) -> Node:
        return self.compare("eq", other)

    def ne(self, other: Any) -> Node:
        return self.compare("ne", other)

    def __lt__(self, other: Any) -> Node:
        return self.compare("lt", other)

    def __le__(self, other: Any) -> Node:
        return self.compare("le", other)

    def __gt__(self, other: Any) -> Node:
        return self.like(other).compare("lt", self)

    def __ge__(self, other: Any) -> Node:
        return self.like(other).compare("le", self)

    def __add__(self, other: Any) -> Node:
        return self.apply("add", other)

    def __sub__(self, other: Any) -> Node:
        return self.apply("sub", other)

    def __rsub__(self, other: Any) -> Node:
        return self.like(other) - self

    def __mul__(self, other: Any) -> Node:
        return self.apply("mul", other)

    def __truediv__(self, other: Any) -> Node:
        """For integers this truncates, and the divisor must not be 0 or overflow."""
        return self.apply("div", other)

    def __rtruediv__(self, other: Any) -> Node:
        return self.like(other) / self

    def __and__(self, other: Any) -> Node:
        return self.apply("and", other)

    def __or__(self, other: Any) -> Node:
        return self.apply("or", other)

    def __xor__(self, other: Any) -> Node:
        return self.apply("xor", other)

    def __lshift__(self, other: Any) -> Node:
        return self.apply("shl", other)

    def __rshift__(self, other: Any) -> Node:
        """Arithmetic for signed types, logical for unsigned. The count must be below the width."""
        return self.apply("shr", other)

    def __neg__(self) -> Node:
        return self.apply("neg")

    def __abs__(self) -> Node:
        return self.apply("abs")

    def __invert__(self) -> Node:
        return self.apply("not")

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value until the kernel runs")

    __radd__, __rmul__ = __add__, __mul__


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
        """Such arrays, with their results' numbers."""
        return {x[0]: n for n, x in enumerate(self.outputs) if x and x[0].op == "collected"}
