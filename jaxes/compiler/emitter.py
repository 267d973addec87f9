"""Write a program as LLVM IR, with one batch element in each lane."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxes.compiler.instructions import instruction, literal, type_name
from jaxes.compiler.ir import BOOL, U32, U64, Collection, Loop, Node, Program
from jaxes.compiler.passes import Live, varying_nodes
from jaxes.compiler.passes.liveness import needs
from jaxes.compiler.writer import Writer

# LLVM needs most of a minute to find registers for 10,000 carries. A loop with more than this
# many, such as one over pictures, keeps them in memory.
_MOST_CARRIES_IN_REGISTERS = 1000


class Emitter(Writer, ABC):
    """Writes the body of a function. A target says where arrays live, and wraps the body.

    An array that varies over the batch is laid out as [element, lane].
    """

    def __init__(self, program: Program, live: Live, batched: Sequence[bool], lanes: int) -> None:
        super().__init__(lanes)
        self.program, self.live = program, live
        self._results = program.written_by_loops
        self.varying = varying_nodes(live, batched, self._results) if lanes > 1 else set()
        self.globals: dict[str, str] = {}
        self._names: dict[Node, tuple[str, int]] = {}  # with the lanes that each has
        self._homes: dict[Node, tuple[str, int, int]] = {}  # an array, a place in it, and lanes
        # Only operations count down. A carry that a loop or a collection takes never reaches
        # zero, so it is overwritten last.
        self._unread = Counter(needed for node in live.nodes for needed in needs(node))
        self._due: dict[Node, tuple[Node, str | None]] = {}  # the carry it replaces, and a mask

    @abstractmethod
    def argument_pointer(self, number: int) -> str: ...

    @abstractmethod
    def result_pointer(self, number: int) -> str: ...

    @abstractmethod
    def allocate(self, dtype: np.dtype, count: int) -> str: ...

    def compute(self, node: Node, operands: list[str], lanes: int) -> str:
        if node.op == "pack":
            high, low = (self._cast("zext", U32, x, U64, lanes) for x in operands)
            wide = type_name(U64, lanes)
            high = self.let(f"shl {wide} {high}, {literal(U64.type(32), lanes)}")
            return self.let(f"or {wide} {high}, {low}")
        if node.op in ("high", "low"):
            count = literal(U64.type(32 if node.op == "high" else 0), lanes)
            half = self.let(f"lshr {type_name(U64, lanes)} {operands[0]}, {count}")
            return self._cast("trunc", U64, half, U32, lanes)
        return self.let(instruction(node, operands, lanes))

    def steps(self, scope: Loop) -> Iterable[Node | Loop]:
        return self.live.order[scope]

    def starting_lanes(self, loop: Loop) -> str | None:
        """A mask, if the other lanes go on from where they stopped in the call before."""
        return None

    def enter_loop(self, loop: Loop, first: dict[int, str]) -> dict[int, str]:
        return first

    def should_continue(self, loop: Loop, running: str) -> str:
        return self.let(f"call i1 @llvm.vector.reduce.or({type_name(BOOL, self.lanes)} {running})")

    def leave_loop(self, loop: Loop, last: dict[int, str]) -> None:
        return

    def loop_hints(self, loop: Loop) -> str:
        """Metadata for the branch that repeats a counted loop."""
        return ""

    def array_pointer(self, array: Node) -> str:
        """Where a loop is to write `array`."""
        if array in self._results:
            return self.result_pointer(self._results[array])
        return self.allocate(array.dtype, array.attr[0] * self._width(array))

    def body(self) -> str:
        self.write_program()
        return "\n".join([*self.prologue, "br label %start", "start:", *self.lines])

    def write_program(self) -> None:
        self._scope(self.live.top)
        for number, nodes in enumerate(self.program.outputs):
            if number not in self._results.values():
                self._store_all(self.result_pointer(number), nodes, self.lanes)

    def _width(self, node: Node) -> int:
        return self.lanes if node in self.varying else 1

    def _use(self, node: Node, lanes: int) -> str:
        if node.op == "const":
            return literal(node.attr, lanes)
        # A load at a fixed place is repeated where it is used; held, it would only be spilled.
        if node not in self._names and (node,) not in self._local:
            self._local[node,] = self._read(node)
        name, has = self._names.get(node) or (self._local[node,], self._width(node))
        if has == lanes:
            return name
        if (node, lanes) not in self._local:
            self._local[node, lanes] = self.splat(name, node.dtype, lanes)
        return self._local[node, lanes]

    def _scope(self, scope: Loop) -> None:
        for step in self.steps(scope):
            if isinstance(step, Loop):
                self._loop(step)
            elif step.op != "const" and not (step.op == "load" and len(step.args) == 1):
                self._names[step] = (self._define(step), self._width(step))
                self._write_if_due(step)
                self._limit_block()

    def _define(self, node: Node) -> str:
        lanes = self._width(node)
        if node.op == "argument":
            return self.argument_pointer(node.attr[1])
        if node.op == "data":
            name, data = f"@{self._fresh('data')}", node.attr[1]
            text = "\\" + data.hex("\\")
            self.globals[name] = f'{name} = private constant [{len(data)} x i8] c"{text}", align 8'
            return name
        if node.op == "table":
            pointer = self.allocate(node.dtype, len(node.args) * lanes)
            self._store_all(pointer, node.args, lanes)
            return pointer
        if node.op == "load":
            return self._read(node)
        return self.compute(node, [self._use(arg, lanes) for arg in node.args], lanes)

    def _read(self, node: Node) -> str:
        if node in self._homes:
            return self.load(self._home(node), node.dtype, self._homes[node][2])
        array, *indices = node.args
        pointer, lanes = self._names[array]
        if indices and indices[0] in self.varying:
            start = self._offset(pointer, node.dtype, lanes, node.attr)
            index = self._use(indices[0], self.lanes)
            return self._gather(self._places(start, node.dtype, lanes, index), node.dtype)
        if indices:
            pointer = self._offset(pointer, node.dtype, lanes, self._use(indices[0], 1))
        return self.load(self._offset(pointer, node.dtype, lanes, node.attr), node.dtype, lanes)

    def _collect(self, array: Node, collection: Collection) -> None:
        (pointer, lanes), dtype, start = self._names[array], array.dtype, collection.start
        scattered = start in self.varying
        if not scattered:
            pointer = self._offset(pointer, dtype, lanes, self._use(start, 1))
        for place, node in enumerate(collection.values):
            value, target = self._use(node, lanes), self._offset(pointer, dtype, lanes, place)
            if scattered:
                target = self._places(target, dtype, lanes, self._use(start, lanes))
            if collection.merge:
                old = self._gather(target, dtype) if scattered else self.load(target, dtype, lanes)
                merged = Node(array.graph, collection.merge, dtype, (node, node), None, node.scope)
                value = self.compute(merged, [old, value], lanes)
            if scattered:
                typed, everywhere = (
                    self._to_memory(value, dtype, lanes),
                    f"<{lanes} x i1> splat (i1 1)",
                )
                self.lines.append(
                    f"call void @llvm.masked.scatter({typed}, {target}, {everywhere})"
                )
            else:
                self.store(target, dtype, value, lanes)
            self._limit_block()

    def _store_all(self, pointer: str, nodes: Sequence[Node], lanes: int) -> None:
        for place, node in enumerate(nodes):
            value = self._use(node, lanes)
            self.store(self._offset(pointer, node.dtype, lanes, place), node.dtype, value, lanes)
            self._limit_block()

    def _loop(self, loop: Loop) -> None:
        exits = self.live.exits[loop]
        results = {node.attr[1]: node for node in exits if node.op == "result"}
        arrays = [node for node in exits if node.op == "collected"]
        for array in arrays:
            self._begin_collection(array, loop.collections[array.attr[2]])
        carried = sorted(self.live.carried[loop])
        widths = {i: self._width(results.get(i, loop.carries[i])) for i in carried}
        types = {i: type_name(loop.first[i].dtype, widths[i]) for i in carried}
        housed = []
        if len(carried) > _MOST_CARRIES_IN_REGISTERS:
            carried, housed = carried[:2], carried[2:]  # the test, and perhaps the count
            self._house(loop, {i: widths[i] for i in housed})

        first = self.enter_loop(loop, {i: self._use(loop.first[i], widths[i]) for i in carried})
        before, (head, inside, after) = self._block, (self._fresh(x) for x in ("head", "in", "out"))
        self._jump(head)
        phis = len(self.lines)
        now = {i: self.let("") for i in carried}
        self._names.update((loop.carries[i], (now[i], widths[i])) for i in carried)
        mask = now[0] if widths[0] > 1 else None
        if loop.trips is None:
            again = self.should_continue(loop, mask) if mask else now[0]
            self._jump(inside, f"br i1 {again}, label %{inside}, label %{after}")

        with self._advancing(loop, housed, mask):
            self._scope(loop)
            for array in arrays:
                self._collect(array, loop.collections[array.attr[2]])
            following = {i: self._use(loop.following[i], widths[i]) for i in carried}
        if mask:  # lanes that have finished keep their values
            for i in carried:
                choice = f"{types[0]} {mask}, {types[i]} {following[i]}, {types[i]} {now[i]}"
                following[i] = self.let(f"select {choice}")
        for line, i in enumerate(carried, phis):
            sources = f"[{first[i]}, %{before}], [{following[i]}, %{self._block}]"
            self.lines[line] += f"phi {types[i]} {sources}"

        # A counted loop runs at least once, so it tests at its end.
        test = f"br i1 {following[0]}, label %{head}, label %{after}{self.loop_hints(loop)}"
        self._jump(after, test if loop.trips else f"br label %{head}")
        last = following if loop.trips else now
        for i, result in results.items():
            if i in last:
                self._names[result] = (last[i], widths[i])
            else:
                self._homes[result] = self._homes[loop.carries[i]]
        self.leave_loop(loop, last)

    def _begin_collection(self, array: Node, collection: Collection) -> None:
        pointer, lanes = self._names[array] = (self.array_pointer(array), self._width(array))
        self._store_all(pointer, collection.initial, lanes)

    def _house(self, loop: Loop, widths: dict[int, int]) -> None:
        """Give these carries places in memory, with their first values."""
        kinds = defaultdict(list)
        for i, lanes in widths.items():
            kinds[loop.first[i].dtype, lanes].append(i)
        starting = self.starting_lanes(loop)
        for (dtype, lanes), numbers in kinds.items():
            array = self.allocate(dtype, lanes * len(numbers))
            for place, i in enumerate(numbers):
                self._homes[loop.carries[i]] = (array, place, lanes)
                self._replace(loop.carries[i], starting, self._use(loop.first[i], lanes))

    @contextlib.contextmanager
    def _advancing(self, loop: Loop, housed: list[int], mask: str | None) -> Iterator[None]:
        """Around a loop's body: write each new value as it is made, or else at the end."""
        made = {loop.following[i]: i for i in housed if loop.following[i].scope is loop}
        self._due.update((node, (loop.carries[i], mask)) for node, i in made.items())
        yield
        written = {i for node, i in made.items() if node not in self._due}
        for node in made:
            self._due.pop(node, None)
        late = [(loop.carries[i], loop.following[i]) for i in housed if i not in written]
        # One carry may become another, so those are read before any is written.
        moved = {x: self._use(new, self._homes[x][2]) for x, new in late if new.op == "carry"}
        for carry, new in late:
            self._replace(carry, mask, moved.get(carry) or self._use(new, self._homes[carry][2]))

    def _write_if_due(self, node: Node) -> None:
        self._unread.subtract(node.args)
        if node in self._due and not self._unread[self._due[node][0]]:
            carry, mask = self._due.pop(node)
            self._replace(carry, mask, self._use(node, self._homes[carry][2]))

    def _replace(self, carry: Node, mask: str | None, value: str) -> None:
        lanes = self._homes[carry][2]
        if mask:
            old = self._local.get((carry,)) or self._read(carry)
            test, kind = type_name(BOOL, lanes), type_name(carry.dtype, lanes)
            value = self.let(f"select {test} {mask}, {kind} {value}, {kind} {old}")
        self.store(self._home(carry), carry.dtype, value, lanes)
        self._limit_block()

    def _home(self, node: Node) -> str:
        array, place, lanes = self._homes[node]
        return self._offset(array, node.dtype, lanes, place)
