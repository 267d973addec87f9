"""LLVM IR that moves elements' rows between XLA's buffers and the lanes of a tile."""

from collections.abc import Callable, Sequence

from jaxes.compiler.grid import Grid
from jaxes.compiler.targets.cpu_tile import Tile
from jaxes.compiler.writer import Writer

_WORD = 4  # bytes; arrays of this type also move in squares, a vector of each lane's row at once


def copiers(tile: Tile, grid: Grid, ways: Sequence[str] = ("copy_in", "copy_out")) -> str:
    """`@copy_in` and `@copy_out` move one lane. Their `.squares` move most of every lane."""
    arguments = len(grid.spans)
    parts = [
        grid.row_function(f"row{n}", grid.spans[n] if n < arguments else ()) for n in tile.places
    ]
    for way in ways:
        numbers = [n for n in tile.places if (n < arguments) == (way == "copy_in")]
        parts += [*_copier(way, tile, numbers), _square_mover(tile.lanes, way)]
        parts += [_mover(size, tile.lanes, way) for size in (1, 2, 4, 8)]
    return "\n".join(parts)


def _copier(way: str, tile: Tile, numbers: list[int]) -> list[str]:
    buffers, lanes = [*tile.program.arguments, *tile.program.results], tile.lanes
    common = "ptr %scratch, ptr %buffers"
    one = [f"define internal void @{way}({common}, i64 %item, i32 %lane, i1 %squares.too) {{"]
    every = [f"define internal void @{way}.squares({common}, ptr %items) {{"]
    every.append(f"%rows = alloca [{lanes} x ptr]")
    for n in numbers:
        count, size = buffers[n].size, buffers[n].dtype.itemsize
        squared = count - count % lanes if size == _WORD else 0
        places = [
            f"%entry{n} = getelementptr ptr, ptr %buffers, i32 {n}",
            f"%buffer{n} = load ptr, ptr %entry{n}",
            f"%place{n} = getelementptr i8, ptr %scratch, i64 {tile.places[n]}",
        ]
        row = f"getelementptr [{count * size} x i8], ptr %buffer{n}, i64"
        one += [
            *places,
            f"%number{n} = call i64 @row{n}(i64 %item)",
            f"%row{n} = {row} %number{n}",
            f"%column{n} = getelementptr i{8 * size}, ptr %place{n}, i32 %lane",
            f"%from{n} = select i1 %squares.too, i64 {squared}, i64 0",
            f"call void @{way}.{size}(ptr %row{n}, ptr %column{n}, i64 %from{n}, i64 {count})",
        ]
        if not squared:
            continue
        every += places
        for lane in range(lanes):
            own = f"{n}.{lane}"
            every += [
                f"%item.at{own} = getelementptr i64, ptr %items, i32 {lane}",
                f"%item{own} = load i64, ptr %item.at{own}",
                f"%number{own} = call i64 @row{n}(i64 %item{own})",
                f"%row{own} = {row} %number{own}",
                f"%row.at{own} = getelementptr ptr, ptr %rows, i32 {lane}",
                f"store ptr %row{own}, ptr %row.at{own}",
            ]
        every.append(f"call void @{way}.turned(ptr %rows, ptr %place{n}, i64 {squared})")
    return [*one, "ret void", "}", *every, "ret void", "}"]


def _mover(size: int, lanes: int, way: str) -> str:
    word = f"i{8 * size}"
    source, target = ("%along", "%down") if way == "copy_in" else ("%down", "%along")
    return f"""
define internal void @{way}.{size}(ptr %row, ptr %column, i64 %from, i64 %count) alwaysinline {{
entry:
  br label %test
test:
  %i = phi i64 [%from, %entry], [%next, %move]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %move, label %done
move:
  %along = getelementptr {word}, ptr %row, i64 %i
  %down = getelementptr [{lanes} x {word}], ptr %column, i64 %i
  %value = load {word}, ptr {source}
  store {word} %value, ptr {target}
  %next = add i64 %i, 1
  br label %test
done:
  ret void
}}"""


def transposed(rows: list[str], element: str, let: Callable[[str], str]) -> list[str]:
    """The columns of a square of vectors. Each round swaps the corners of blocks of one size."""
    side, rows = len(rows), list(rows)
    vector = f"<{side} x {element}>"
    for size in (2**power for power in range(side.bit_length() - 1)):
        upper = [j + side - size if j & size else j for j in range(side)]
        for i in (i for i in range(side) if not i & size):
            pair = f"{vector} {rows[i]}, {vector} {rows[i + size]}"
            for down in (0, size):
                picks = ", ".join(f"i32 {j + down}" for j in upper)
                rows[i + down] = let(f"shufflevector {pair}, <{side} x i32> <{picks}>")
    return rows


def _square_mover(lanes: int, way: str) -> str:
    vector, writer = f"<{lanes} x i32>", Writer(lanes)
    source, target = ("%along", "%down") if way == "copy_in" else ("%down", "%along")
    lines = writer.lines
    for k in range(lanes):
        lines += [
            f"%row.at{k} = getelementptr ptr, ptr %rows, i32 {k}",
            f"%row{k} = load ptr, ptr %row.at{k}",
            f"%along{k} = getelementptr i32, ptr %row{k}, i64 %i",
            f"%down{k} = getelementptr [{lanes} x i32], ptr %square, i32 {k}",
            f"%x{k} = load {vector}, ptr {source}{k}, align {_WORD}",
        ]
    for k, column in enumerate(transposed([f"%x{k}" for k in range(lanes)], "i32", writer.let)):
        lines.append(f"store {vector} {column}, ptr {target}{k}, align {_WORD}")
    body = "\n".join(lines)
    return f"""
define internal void @{way}.turned(ptr %rows, ptr %place, i64 %count)
    noinline "min-legal-vector-width"="512" {{
entry:
  br label %move
move:
  %i = phi i64 [0, %entry], [%next, %move]
  %square = getelementptr [{lanes} x i32], ptr %place, i64 %i
{body}
  %next = add i64 %i, {lanes}
  %more = icmp ult i64 %next, %count
  br i1 %more, label %move, label %done
done:
  ret void
}}"""
