"""The CPU kernel: one function that runs a tile of elements, one in each vector lane."""

from collections.abc import Iterable, Sequence

import numpy as np

from jaxes.compiler.emitter import Emitter
from jaxes.compiler.instructions import type_name
from jaxes.compiler.ir import BOOL, Loop, Node, Program
from jaxes.compiler.passes import Live, breadth_first, depth_first
from jaxes.compiler.passes.liveness import trips

ALIGNMENT = 64
# Refilling repeats everything outside the loop, so the loop must be most of the work.
_MOST_ITERATIONS_PER_REFILL = 4
# A longer loop outgrows the core's cache of decoded instructions, and then each spill costs as
# much as arithmetic. A shorter one gains more from having independent work side by side.
_MOST_STEPS_KEPT_DECODED = 5000
_SHORT_LOOP = 600


class Tile(Emitter):
    """`i32 tile(ptr scratch, ptr buffers, i32 fresh, i32 stop_at)`.

    Batched arguments and all results lie in `scratch`, at the offsets in `places`. Shared arguments
    are read from XLA's `buffers`.

    If the program is mostly one loop whose length varies, such as an episode, that loop stops once
    only `stop_at` lanes are running, and the function returns their mask. The caller refills the
    others, marks them `fresh` and calls again, so no lane waits for the tile's longest episode.
    """

    def __init__(self, program: Program, live: Live, batched: Sequence[bool], lanes: int) -> None:
        super().__init__(program, live, batched, lanes)
        self.scratch_size = 0
        buffers = [*program.arguments, *program.results]
        self.places = {
            number: self.reserve(buffer.dtype, buffer.size * lanes)
            for number, buffer in enumerate(buffers)
            if buffer.size
            and (number >= len(batched) or (batched[number] and number in live.arguments))
        }
        self._main = self._main_loop()
        self._saved: dict[int, str] = {}
        self._running = "0"
        body = self.body()
        self.source = "\n".join(
            [
                *self.globals.values(),
                "define i32 @tile(ptr noalias align 64 %scratch, ptr noalias %buffers, i32 %fresh, "
                # Without the first, spilled vectors straddle cache lines, which costs Ant 6%
                # of its speed. Without the second, x86 splits 512-bit vectors in two.
                f'i32 %stop_at) nounwind alignstack({ALIGNMENT}) "min-legal-vector-width"="512" {{',
                body,
                f"ret i32 {self._running}",
                "}",
            ]
        )

    def argument_pointer(self, number: int) -> str:
        if number in self.places:
            return self._in_scratch(self.places[number])
        entry = self.let(f"getelementptr ptr, ptr %buffers, i32 {number}", early=True)
        return self.let(f"load ptr, ptr {entry}", early=True)

    def result_pointer(self, number: int) -> str:
        return self._in_scratch(self.places.get(len(self.program.arguments) + number, 0))

    def allocate(self, dtype: np.dtype, count: int) -> str:
        return self._in_scratch(self.reserve(dtype, count))

    def compute(self, node: Node, operands: list[str], lanes: int) -> str:
        if node.op != "libm":
            return super().compute(node, operands, lanes)
        vector, name = type_name(node.dtype, lanes), f"@{node.attr}"
        self.globals[name] = f"declare double {name}({', '.join(['double'] * len(operands))})"
        if lanes > 1:
            name = f"@each.{node.attr}"
            self.globals[name] = _lane_by_lane(node.attr, len(operands), lanes)
        return self.let(f"call {vector} {name}({', '.join(f'{vector} {x}' for x in operands)})")

    def steps(self, scope: Loop) -> Iterable[Node | Loop]:
        steps = self.live.order[scope]
        # A loop with only its test and its count to carry maps a function over an array.
        is_a_map = scope.trips and len(self.live.carried[scope]) == 2 and len(steps) < _SHORT_LOOP
        if is_a_map and not self.live.loops_in(scope):
            return breadth_first([step for step in steps if isinstance(step, Node)])
        return depth_first(steps) if len(steps) > _MOST_STEPS_KEPT_DECODED else steps

    def starting_lanes(self, loop: Loop) -> str | None:
        if loop is not self._main:
            return None
        bits = self.let(f"trunc i32 %fresh to i{self.lanes}")
        return self.let(f"bitcast i{self.lanes} {bits} to {type_name(BOOL, self.lanes)}")

    def enter_loop(self, loop: Loop, first: dict[int, str]) -> dict[int, str]:
        if (fresh := self.starting_lanes(loop)) is None:
            return first
        lanes, mask, resumed = self.lanes, type_name(BOOL, self.lanes), {}
        for i, value in first.items():
            dtype, vector = loop.first[i].dtype, type_name(loop.first[i].dtype, lanes)
            self._saved[i] = self.allocate(dtype, lanes)
            saved = self.load(self._saved[i], dtype, lanes)
            resumed[i] = self.let(f"select {mask} {fresh}, {vector} {value}, {vector} {saved}")
        return resumed

    def should_continue(self, loop: Loop, running: str) -> str:
        if loop is not self._main:
            return super().should_continue(loop, running)
        bits = self.let(f"bitcast {type_name(BOOL, self.lanes)} {running} to i{self.lanes}")
        self._running = self.let(f"zext i{self.lanes} {bits} to i32")
        count = self.let(f"call i32 @llvm.ctpop(i32 {self._running})")
        return self.let(f"icmp ugt i32 {count}, %stop_at")

    def leave_loop(self, loop: Loop, last: dict[int, str]) -> None:
        if loop is self._main:
            for i, value in last.items():
                self.store(self._saved[i], loop.first[i].dtype, value, self.lanes)

    def _main_loop(self) -> Loop | None:
        live = self.live
        open_ended = [loop for loop in live.carried if loop.trips is None and not loop.is_branch]
        # Only the last: a later one would be given a paused lane's values, and might never end.
        for loop in sorted(open_ended, key=lambda loop: loop.id)[-1:]:
            if loop.scope is live.top and loop.carries[0] in self.varying:
                iteration = live.cost(loop)
                outside = live.cost(live.top) - iteration * trips(loop)
                if outside <= _MOST_ITERATIONS_PER_REFILL * iteration:
                    return loop
        return None

    def reserve(self, dtype: np.dtype, count: int) -> int:
        offset = self.scratch_size
        self.scratch_size += -(-count * dtype.itemsize // ALIGNMENT) * ALIGNMENT
        return offset

    def _in_scratch(self, offset: int) -> str:
        return self.let(f"getelementptr i8, ptr %scratch, i64 {offset}", early=True)


def _lane_by_lane(function: str, arity: int, lanes: int) -> str:
    vector = f"<{lanes} x double>"
    parameters = ", ".join(f"{vector} %x{k}" for k in range(arity))
    lines = [
        f'define internal {vector} @each.{function}({parameters}) "min-legal-vector-width"="512" {{'
    ]
    so_far = "poison"
    for lane in range(lanes):
        lines += [f"%x{k}.{lane} = extractelement {vector} %x{k}, i32 {lane}" for k in range(arity)]
        arguments = ", ".join(f"double %x{k}.{lane}" for k in range(arity))
        lines.append(f"%y{lane} = call double @{function}({arguments})")
        lines.append(f"%all{lane} = insertelement {vector} {so_far}, double %y{lane}, i32 {lane}")
        so_far = f"%all{lane}"
    return "\n".join([*lines, f"ret {vector} {so_far}", "}"])
