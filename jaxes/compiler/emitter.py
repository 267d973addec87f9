"""Write a program as LLVM IR, with one batch element in each lane."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from jaxes.compiler.instructions import instruction, literal, memory_type, type_name
from jaxes.compiler.ir import BOOL, I32, U32, U64, Collection, Loop, Node, Program
from jaxes.compiler.passes import Live, varying_nodes

# LLVM takes time quadratic in a block's length, and far more so in its stores. Short blocks are
# no remedy: cut every 400 lines, Ant runs a third slower.
_MOST_LINES, _MOST_STORES = 12_000, 128


class Emitter(ABC):
    """Writes the body of a function. A target says where arrays live, and wraps the body.

    An array that varies over the batch is laid out as [element, lane].
    """

    splits_blocks = True

    def __init__(self, program: Program, live: Live, batched: Sequence[bool], lanes: int) -> None:
        self.program, self.live, self.lanes = program, live, lanes
        self._results = program.written_by_loops
        self.varying = varying_nodes(live, batched, self._results) if lanes > 1 else set()
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.globals: dict[str, str] = {}
        self._names: dict[Node, tuple[str, int]] = {}  # with the lanes that each has
        self._local: dict[tuple[object, ...], str] = {}  # loads and splats of the present block
        self._count = 0
        self._block, self._block_start, self._stores = "start", 0, 0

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

    def enter_loop(self, loop: Loop, first: dict[int, str]) -> dict[int, str]:
        return first

    def should_continue(self, loop: Loop, running: str) -> str:
        return self.let(f"call i1 @llvm.vector.reduce.or({type_name(BOOL, self.lanes)} {running})")

    def leave_loop(self, loop: Loop, last: dict[int, str]) -> None:
        return

    def body(self) -> str:
        self._scope(self.live.top)
        for number, nodes in enumerate(self.program.outputs):
            if number not in self._results.values():
                self._store_all(self.result_pointer(number), nodes, self.lanes)
        return "\n".join([*self.prologue, "br label %start", "start:", *self.lines])

    def let(self, text: str, early: bool = False) -> str:
        name = f"%{self._fresh('v')}"
        (self.prologue if early else self.lines).append(f"{name} = {text}")
        return name

    def load(self, pointer: str, dtype: np.dtype, lanes: int) -> str:
        loaded = self.let(
            f"load {memory_type(dtype, lanes)}, ptr {pointer}, align {dtype.itemsize}"
        )
        return self._from_memory(loaded, dtype, lanes)

    def store(self, pointer: str, dtype: np.dtype, value: str, lanes: int) -> None:
        typed = self._to_memory(value, dtype, lanes)
        self.lines.append(f"store {typed}, ptr {pointer}, align {dtype.itemsize}")
        self._stores += 1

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
            scalar, vector = type_name(node.dtype), type_name(node.dtype, lanes)
            one = self.let(f"insertelement {vector} poison, {scalar} {name}, i32 0")
            everywhere = f"{type_name(I32, lanes)} zeroinitializer"
            splat = f"shufflevector {vector} {one}, {vector} poison, {everywhere}"
            self._local[node, lanes] = self.let(splat)
        return self._local[node, lanes]

    def _scope(self, scope: Loop) -> None:
        for step in self.steps(scope):
            if isinstance(step, Loop):
                self._loop(step)
            elif step.op != "const" and not (step.op == "load" and len(step.args) == 1):
                self._names[step] = (self._define(step), self._width(step))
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

    def _places(self, pointer: str, dtype: np.dtype, stride: int, index: str) -> str:
        """A typed vector of pointers, for an index that differs between lanes."""
        integers = type_name(I32, self.lanes)
        if stride > 1:
            lane_numbers = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
            index = self.let(f"mul {integers} {index}, splat (i32 {stride})")
            index = self.let(f"add {integers} {index}, <{lane_numbers}>")
        places = self.let(f"getelementptr {memory_type(dtype)}, ptr {pointer}, {integers} {index}")
        return f"<{self.lanes} x ptr> align {dtype.itemsize} {places}"

    def _gather(self, places: str, dtype: np.dtype) -> str:
        vector, everywhere = memory_type(dtype, self.lanes), f"<{self.lanes} x i1> splat (i1 1)"
        loaded = self.let(
            f"call {vector} @llvm.masked.gather({places}, {everywhere}, {vector} poison)"
        )
        return self._from_memory(loaded, dtype, self.lanes)

    def _offset(self, pointer: str, dtype: np.dtype, lanes: int, index: int | str) -> str:
        key = (pointer, index)
        if key not in self._local:
            row = f"[{lanes} x {memory_type(dtype)}]"
            self._local[key] = self.let(f"getelementptr {row}, ptr {pointer}, i32 {index}")
        return self._local[key]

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
            lanes = self._width(array)
            if array in self._results:
                pointer = self.result_pointer(self._results[array])
            else:
                pointer = self.allocate(array.dtype, array.attr[0] * lanes)
            self._names[array] = (pointer, lanes)
            self._store_all(pointer, loop.collections[array.attr[2]].initial, lanes)
        carried = sorted(self.live.carried[loop])
        widths = {i: self._width(results.get(i, loop.carries[i])) for i in carried}
        types = {i: type_name(loop.first[i].dtype, widths[i]) for i in carried}
        masked = widths[0] > 1

        first = self.enter_loop(loop, {i: self._use(loop.first[i], widths[i]) for i in carried})
        before, (head, inside, after) = self._block, (self._fresh(x) for x in ("head", "in", "out"))
        self._jump(head)
        phis = len(self.lines)
        now = {i: self.let("") for i in carried}
        self._names.update((loop.carries[i], (now[i], widths[i])) for i in carried)
        if loop.trips is None:
            again = self.should_continue(loop, now[0]) if masked else now[0]
            self._jump(inside, f"br i1 {again}, label %{inside}, label %{after}")

        self._scope(loop)
        for array in arrays:
            self._collect(array, loop.collections[array.attr[2]])
        following = {i: self._use(loop.following[i], widths[i]) for i in carried}
        if masked:  # lanes that have finished keep their values
            for i in carried:
                choice = f"{types[0]} {now[0]}, {types[i]} {following[i]}, {types[i]} {now[i]}"
                following[i] = self.let(f"select {choice}")
        for line, i in enumerate(carried, phis):
            sources = f"[{first[i]}, %{before}], [{following[i]}, %{self._block}]"
            self.lines[line] += f"phi {types[i]} {sources}"

        # A counted loop runs at least once, so it tests at its end.
        test = f"br i1 {following[0]}, label %{head}, label %{after}"
        self._jump(after, test if loop.trips else f"br label %{head}")
        last = following if loop.trips else now
        self._names.update((node, (last[i], widths[i])) for i, node in results.items())
        self.leave_loop(loop, last)

    def _limit_block(self) -> None:
        full = len(self.lines) - self._block_start > _MOST_LINES or self._stores > _MOST_STORES
        if full and self.splits_blocks:
            label = self._fresh("part")
            # LLVM would merge the two blocks again across a plain branch.
            self._jump(label, f'callbr void asm "", ""() to label %{label} []')

    def _jump(self, label: str, branch: str = "") -> None:
        self.lines += [branch or f"br label %{label}", f"{label}:"]
        self._block, self._block_start, self._stores = label, len(self.lines), 0
        self._local.clear()

    def _to_memory(self, value: str, dtype: np.dtype, lanes: int) -> str:
        if dtype == BOOL:
            value = self._cast("zext", BOOL, value, np.dtype(np.uint8), lanes)
        return f"{memory_type(dtype, lanes)} {value}"

    def _from_memory(self, value: str, dtype: np.dtype, lanes: int) -> str:
        if dtype != BOOL:
            return value
        return self.let(f"icmp ne {memory_type(dtype, lanes)} {value}, zeroinitializer")

    def _cast(self, cast: str, source: np.dtype, value: str, target: np.dtype, lanes: int) -> str:
        return self.let(f"{cast} {type_name(source, lanes)} {value} to {type_name(target, lanes)}")

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"
