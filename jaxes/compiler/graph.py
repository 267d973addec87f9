"""Build nodes and loops, sharing what is equal and hoisting what is invariant."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxes.compiler.failure import FuseError
from jaxes.compiler.ir import BOOL, I32, Buffer, Collection, Loop, Node
from jaxes.compiler.simplify import COMMUTATIVE, simplify

# Reached after a few seconds, so a program that is far too large is refused quickly.
MOST_OPERATIONS = 1_500_000

Body = Callable[[list[Node]], tuple[list[Node], list[Collection]]]


class Graph:
    def __init__(self) -> None:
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
        if op in COMMUTATIVE:
            a, b = args
            if a.op == "const" or (b.op != "const" and b.id < a.id):
                args = (b, a)
        simpler = simplify(op, dtype, args)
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
