"""The GPU kernel in its plain form: one thread runs one batch element."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxes.compiler.emitter import Emitter
from jaxes.compiler.grid import Grid
from jaxes.compiler.instructions import memory_type
from jaxes.compiler.ir import F32, U32, Loop, Node, Program
from jaxes.compiler.passes import Live

_UNROLLED_COST = 200  # operations
# Within 2 ulp over the whole range, and about twice as fast as the correctly rounded ones.
_FAST = {"div": "llvm.nvvm.div.full", "sqrt": "llvm.nvvm.sqrt.approx.f"}


class Thread(Emitter):
    """The code of one thread, which reads and writes XLA's buffers for the element `%item`.

    The buffers are the `layout` of `laid_out`, the program's arguments, and its results.
    """

    splits_blocks = False  # PTX has no registers to allocate, and the driver schedules it

    def __init__(self, program: Program, live: Live, fast: bool = True) -> None:
        super().__init__(program, live, (), lanes=1)
        self._fast = fast
        self._buffers = [*program.arguments, *program.results]

    def function(self, name: str) -> str:
        head = f"define internal void @{name}({parameters(self.program)}, i32 %item, ptr %shared)"
        return f"{head} alwaysinline convergent {{\n{self.body()}\nret void\n}}"

    def argument_pointer(self, number: int) -> str:
        divisor, rows = (self._layout(1 + 2 * number + part) for part in range(2))
        outer = self.let(f"udiv i32 %item, {divisor}", early=True)
        return self._row(number, self.let(f"urem i32 {outer}, {rows}", early=True))

    def result_pointer(self, number: int) -> str:
        return self._row(len(self.program.arguments) + number, "%item")

    def allocate(self, dtype: np.dtype, count: int) -> str:
        return self.let(f"alloca [{count} x {memory_type(dtype)}]", early=True)

    def compute(self, node: Node, operands: list[str], lanes: int) -> str:
        if self._fast and node.op in _FAST and node.dtype == F32:
            typed = ", ".join(f"float {x}" for x in operands)
            return self.let(f"call float @{_FAST[node.op]}({typed})")
        return super().compute(node, operands, lanes)

    def loop_hints(self, loop: Loop) -> str:
        """A warp runs in order, so a short loop would wait for each load unless it is unrolled."""
        copies = min(loop.trips or 1, _UNROLLED_COST // max(1, self.live.cost(loop)))
        if copies < 2:
            return ""
        name, count = f"!{loop.id}", 2 ** int(math.log2(copies))
        self.globals[name] = (
            f'{name} = distinct !{{{name}, !{{!"llvm.loop.unroll.count", i32 {count}}}}}'
        )
        return f", !llvm.loop {name}"

    def _layout(self, place: int) -> str:
        pointer = self.let(f"getelementptr i32, ptr %layout, i32 {place}", early=True)
        return self.let(f"load i32, ptr {pointer}", early=True)

    def _row(self, number: int, row: str) -> str:
        dtype, size = self._buffers[number]
        wide = self.let(f"zext i32 {row} to i64", early=True)
        place = f"getelementptr [{size} x {memory_type(dtype)}], ptr %buffer{number}, i64 {wide}"
        return self.let(place, early=True)


def parameters(program: Program) -> str:
    """XLA aligns every buffer, which allows wide loads. A result may be another warp's work."""
    kinds = ["ptr noalias"] * len(program.arguments) + ["ptr"] * len(program.results)
    buffers = (f"{kind} align 16 %buffer{number}" for number, kind in enumerate(kinds))
    return ", ".join(["ptr noalias align 16 %layout", *buffers])


def laid_out(grid: Grid, args: Any) -> list[Any]:
    """A table that describes `grid`, and then `args`. So one kernel serves every batch.

    The table holds the batch's size, and two numbers for each argument: element i reads its row
    `i // divisor % rows`. That needs adjacent axes, so an argument is repeated across any gap.
    """
    layout, arrays = [grid.size], []
    for x, span in zip(args, grid.spans, strict=True):
        axes = np.flatnonzero(span)
        first, end = (axes[0], axes[-1] + 1) if len(axes) else (0, 0)
        if gaps := [axis for axis in range(end - first) if not span[first + axis]]:
            whole = grid.shape[first:end] + x.shape[len(axes) :]
            x = jnp.broadcast_to(jnp.expand_dims(x, gaps), whole)
        layout += [math.prod(grid.shape[end:]), math.prod(grid.shape[first:end])]
        arrays.append(x)
    return [np.array(layout, U32), *arrays]
