"""Sum a program's results over a batch, on the host's vector unit.

The batch is cut into parts, by its size alone. A thread takes a part, runs its tiles in order, and
adds their results to that part's own totals. So the sums do not depend on the threads.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxes.compiler.failure import FuseError
from jaxes.compiler.grid import Grid
from jaxes.compiler.ir import F32, Program, Style
from jaxes.compiler.passes import Live
from jaxes.compiler.summands import Summand
from jaxes.compiler.targets import cpu
from jaxes.compiler.targets.cpu_adders import Adder, ColumnAdder, ProductAdder
from jaxes.compiler.targets.cpu_copies import copiers
from jaxes.compiler.targets.cpu_tile import ALIGNMENT, Tile

# A part's totals are cleared, and later added to the others. That costs as much as five samples.
_SAMPLES_IN_A_PART, _MOST_PARTS = 256, 64
# XLA also divides the columns of a large product among cores. These two are estimates.
_MOST_CORES_FOR_A_PART, _WORK_THAT_XLA_DIVIDES = 2, 2_000_000
# The launcher takes one part at a time, and leaves its number at the start of the scratch memory.
_PART_NUMBERS = """
define internal void @copy_in(ptr %scratch, ptr %buffers, i64 %part, i32 %lane, i1 %squares) {
  store i64 %part, ptr %scratch
  ret void
}
define internal void @copy_out(ptr %0, ptr %1, i64 %2, i32 %3, i1 %4) { ret void }
define internal void @copy_in.squares(ptr %0, ptr %1, ptr %2) { ret void }
define internal void @copy_out.squares(ptr %0, ptr %1, ptr %2) { ret void }"""


def tile_lanes() -> int:
    """Two vectors, so that each weight that is loaded serves two multiply-adds."""
    return 2 * cpu.vector_lanes(cpu.host())


def style() -> Style:
    return Style(sums_at_once=cpu.running_sums(cpu.host()) // 2, prefers_loops=True, chains=2)


def launch(
    program: Program, live: Live, grid: Grid, summands: Sequence[Summand]
) -> Callable[..., list[jax.Array]]:
    """A JAX function from the program's arguments, in whole tiles, to each summand's sum."""
    machine, tile = cpu.host(), Tile(program, live, grid.batched, tile_lanes())
    adders = [
        ProductAdder(tile, left, right, cpu.running_sums(machine))
        if right
        else ColumnAdder(tile, left)
        for left, right in summands
    ]
    tiles = grid.size // tile.lanes
    parts = min(tiles, _MOST_PARTS, 2 ** max(1, (grid.size // _SAMPLES_IN_A_PART).bit_length() - 1))
    starts = np.cumsum([0, *(adder.size for adder in adders)])
    source = "\n".join(
        [
            tile.source,
            copiers(tile, grid, ways=("copy_in",)),
            *(adder.source(f"adder{number}") for number, adder in enumerate(adders)),
            _part_source(tile, adders, starts, tiles, parts),
        ]
    )
    work = tiles * (live.cost(live.top) + int(starts[-1]) * tile.lanes // 8)
    job = cpu.Job(parts, 1, len(grid.spans) + 1, ALIGNMENT + tile.scratch_size, work)
    if parts * _MOST_CORES_FOR_A_PART < min(cpu.usable_cores(), work // _WORK_THAT_XLA_DIVIDES):
        raise FuseError("the batch has too few parts for so many cores")
    totals = jax.ShapeDtypeStruct((parts, int(starts[-1])), F32)
    run = cpu.call(job, source, _PART_NUMBERS, [totals], entry="part", level=2)

    def sums(*args: Any) -> list[jax.Array]:
        total = functools.reduce(jax.lax.add, run(*args)[0])  # XLA fuses these, and not a `sum`
        pairs = zip(adders, starts, strict=False)
        return [adder.unpack(total[start : start + adder.size]) for adder, start in pairs]

    return sums


def _part_source(
    tile: Tile, adders: Sequence[Adder], starts: np.ndarray, tiles: int, parts: int
) -> str:
    def each_adder(stage: str) -> str:
        return "\n".join(
            f"%{stage}{number} = getelementptr float, ptr %totals, i64 {starts[number]}\n"
            f"call void @adder{number}.{stage}(ptr %scratch, ptr %{stage}{number})"
            for number in range(len(adders))
        )

    return f"""
define i32 @part(ptr %memory, ptr %buffers, i32 %fresh, i32 %stop_at) {{
entry:
  %items = alloca [{tile.lanes} x i64]
  %part = load i64, ptr %memory
  %scratch = getelementptr i8, ptr %memory, i64 {ALIGNMENT}
  %result.at = getelementptr ptr, ptr %buffers, i32 {len(tile.program.arguments)}
  %result = load ptr, ptr %result.at
  %totals = getelementptr [{starts[-1]} x float], ptr %result, i64 %part
{each_adder("start")}
  %before = mul i64 %part, {tiles}
  %through = add i64 %before, {tiles}
  %first = udiv i64 %before, {parts}
  %end = udiv i64 %through, {parts}
  br label %next.tile
next.tile:
  %number = phi i64 [%first, %entry], [%following, %run]
  %first.item = mul i64 %number, {tile.lanes}
  br label %fill
fill:
  %lane = phi i64 [0, %next.tile], [%next.lane, %fill]
  %item = add i64 %first.item, %lane
  %item.at = getelementptr i64, ptr %items, i64 %lane
  store i64 %item, ptr %item.at
  %lane.32 = trunc i64 %lane to i32
  call void @copy_in(ptr %scratch, ptr %buffers, i64 %item, i32 %lane.32, i1 true)
  %next.lane = add i64 %lane, 1
  %filled = icmp eq i64 %next.lane, {tile.lanes}
  br i1 %filled, label %run, label %fill
run:
  call void @copy_in.squares(ptr %scratch, ptr %buffers, ptr %items)
  call i32 @tile(ptr %scratch, ptr %buffers, i32 -1, i32 0) noinline
{each_adder("add")}
  %following = add i64 %number, 1
  %ended = icmp eq i64 %following, %end
  br i1 %ended, label %done, label %next.tile
done:
{each_adder("finish")}
  ret i32 0
}}"""
