"""LLVM IR that adds one summand of a tile, over all its lanes, to a part's totals."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator

import jax
import numpy as np

from jaxes.compiler.instructions import type_name
from jaxes.compiler.ir import F32
from jaxes.compiler.summands import Factor
from jaxes.compiler.targets.cpu_copies import transposed
from jaxes.compiler.targets.cpu_tile import Tile
from jaxes.compiler.writer import Writer

_TRANSPOSING = 6  # an element, counted in multiply-adds
_MOST_SPARE_ROWS = 32  # that fill up the last panel or block
_FLOATS_IN_A_LINE = 16  # of the cache


class Adder(Writer, ABC):
    """Three functions of `%scratch` and of `%totals`, which has `size` floats.

    `start` comes before a part's first tile, `add` after each, and `finish` after the last.
    """

    size: int

    def __init__(self, tile: Tile) -> None:
        super().__init__(tile.lanes)
        self._tile = tile
        self._tables: list[str] = []

    @abstractmethod
    def unpack(self, totals: jax.Array) -> jax.Array: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def add(self) -> None: ...

    def finish(self) -> None:
        return

    def source(self, name: str) -> str:
        self._name, functions = name, []
        for stage in (self.start, self.add, self.finish):
            self.prologue, self.lines, self._block = [], [], "start"
            stage()
            functions += [
                f"define internal void @{name}.{stage.__name__}(ptr %scratch, ptr %totals) "
                'noinline "min-legal-vector-width"="512" {',
                *("start:", *self.prologue, *self.lines, "ret void", "}"),
            ]
        return "\n".join([*self._tables, *functions])

    @contextlib.contextmanager
    def repeat(self, trips: int) -> Iterator[str]:
        """A loop, which gives the number of the iteration."""
        before, head = self._block, self._fresh("head")
        self._jump(head)
        phi, count = len(self.lines), self.let("")
        yield count
        following, after = self.let(f"add nsw i64 {count}, 1"), self._fresh("out")
        self.lines[phi] += f"phi i64 [0, %{before}], [{following}, %{self._block}]"
        again = self.let(f"icmp ne i64 {following}, {trips}")
        self._jump(after, f"br i1 {again}, label %{head}, label %{after}")

    def at(self, pointer: str, *steps: tuple[int, str | int]) -> str:
        """`pointer`, moved on by a number of floats times an index, for each of `steps`."""
        for floats, index in steps:
            pointer = self.let(f"getelementptr [{floats} x float], ptr {pointer}, i64 {index}")
        return pointer

    def in_scratch(self, offset: int) -> str:
        return self.let(f"getelementptr i8, ptr %scratch, i64 {offset}")

    def result(self, factor: Factor) -> str:
        return self.in_scratch(self._tile.places[len(self._tile.program.arguments) + factor.result])

    def look_up(self, values: np.ndarray, index: str) -> str:
        step = values[-1] // max(1, len(values) - 1)
        if np.array_equal(values, np.arange(len(values)) * step):
            return self.let(f"mul nsw i64 {index}, {step}")
        name, listed = f"@{self._name}.{len(self._tables)}", ", ".join(f"i64 {x}" for x in values)
        self._tables.append(f"{name} = private constant [{len(values)} x i64] [{listed}]")
        return self.let(f"load i64, ptr {self.let(f'getelementptr i64, ptr {name}, i64 {index}')}")

    def add_to(self, total: str, more: str, floats: int) -> None:
        """Both are pointers."""
        old, new = (self.load(place, F32, floats) for place in (total, more))
        self.store(total, F32, self.let(f"fadd {type_name(F32, floats)} {old}, {new}"), floats)

    def clear(self, pointer: str, floats: int) -> None:
        self.lines.append(f"call void @llvm.memset(ptr {pointer}, i8 0, i64 {4 * floats}, i1 0)")


class ColumnAdder(Adder):
    """A whole result, such as a bias's gradient. Each lane keeps its own sums until the end."""

    def __init__(self, tile: Tile, column: Factor) -> None:
        super().__init__(tile)
        self._column, self.size = column, len(column.rows)
        self._sums = tile.reserve(F32, self.size * self.lanes)

    def unpack(self, totals: jax.Array) -> jax.Array:
        return totals

    def start(self) -> None:
        self.clear(self.in_scratch(self._sums), self.size * self.lanes)

    def add(self) -> None:
        with self.repeat(self.size) as row:
            arrays = self.in_scratch(self._sums), self.result(self._column)
            total, new = (self.at(array, (self.lanes, row)) for array in arrays)
            self.add_to(total, new, self.lanes)

    def finish(self) -> None:
        with self.repeat(self.size) as row:
            place = self.at(self.in_scratch(self._sums), (self.lanes, row))
            sums = f"{type_name(F32, self.lanes)} {self.load(place, F32, self.lanes)}"
            total = self.let(f"call reassoc float @llvm.vector.reduce.fadd(float -0.0, {sums})")
            self.store(self.at("%totals", (1, row)), F32, total, 1)


class ProductAdder(Adder):
    """A matrix product whose terms run over the lanes too, such as a layer's gradient.

    One factor's rows are the `columns` of the totals. A panel of them at a time is transposed, so
    that a vector holds one lane's values. A block of the other factor's `rows` then multiplies the
    panel, with its sums in registers. The totals are [panel, row, column].
    """

    def __init__(self, tile: Tile, left: Factor, right: Factor, registers: int) -> None:
        super().__init__(tile)
        self._vector = tile.lanes // 2

        def cost(choice: tuple[bool, int]) -> float:
            (rows, columns), width = (right, left) if choice[0] else (left, right), choice[1]
            loading = 1 + (width == self._vector) / 2  # a narrow panel loads for each product
            return (
                -(-len(columns.rows) // width) * width * (len(rows.rows) * loading + _TRANSPOSING)
            )

        choices = [(swap, width) for swap in (False, True) for width in (tile.lanes, self._vector)]
        self._swapped, self._width = min(choices, key=cost)
        self._rows, self._columns = (right, left) if self._swapped else (left, right)
        self._panels = -(-len(self._columns.rows) // self._width)
        # More rows than this would take more pointers than x86 has registers.
        tallest = min(12, registers * self._vector // self._width)
        self._blocks = -(-len(self._rows.rows) // tallest)
        self._height = -(-len(self._rows.rows) // self._blocks)
        self._terms = len(left.terms)
        # It lies after the tile's results, so spare rows that run past them stay within it.
        self._panel = tile.reserve(
            F32, self.lanes * max(self._terms * self._width, _MOST_SPARE_ROWS)
        )
        self.size = self._panels * self._blocks * self._height * self._width

    def unpack(self, totals: jax.Array) -> jax.Array:
        wide = totals.reshape(self._panels, -1, self._width).swapaxes(0, 1)
        product = jax.lax.collapse(wide, 1)[: len(self._rows.rows), : len(self._columns.rows)]
        return product.T if self._swapped else product

    def start(self) -> None:
        self.clear("%totals", self.size)

    def add(self) -> None:
        with self.repeat(self._panels) as panel:
            self._transpose(panel)
            with self.repeat(self._blocks) as block:
                floats = self._height * self._width
                totals = self.at("%totals", (self._blocks * floats, panel), (floats, block))
                self._multiply(self._pointers(self._rows, block, self._height), totals)

    def _pointers(self, factor: Factor, group: str, count: int) -> list[str]:
        """To the rows in a group of `count`. Those past the last give totals that nothing reads."""
        rows = np.pad(factor.rows, (0, _MOST_SPARE_ROWS))
        if np.array_equal(factor.rows, np.arange(len(factor.rows))):
            rows = np.arange(len(rows))  # so that one pointer serves the group
        first = self.let(f"mul nsw i64 {group}, {count}")
        numbers = (self.let(f"add nsw i64 {first}, {more}") for more in range(count))
        return [self.at(self.result(factor), (self.lanes, self.look_up(rows, n))) for n in numbers]

    def _transpose(self, panel: str) -> None:
        """Fill the panel, [term, lane, column]."""
        side, across = self._vector, self._width // self._vector
        with self.repeat(across) as square:
            group = self.let(f"add i64 {self.let(f'mul i64 {panel}, {across}')}, {square}")
            columns = self._pointers(self._columns, group, side)
            with self.repeat(self._terms) as term, self.repeat(self.lanes // side) as half:
                start = (self.lanes, self.look_up(self._columns.terms, term)), (side, half)
                vectors = [self.load(self.at(column, *start), F32, side) for column in columns]
                target = self.at(
                    self.in_scratch(self._panel),
                    *((self.lanes * self._width, term), (side * self._width, half), (side, square)),
                )
                for lane, vector in enumerate(transposed(vectors, "float", self.let)):
                    self.store(self.at(target, (self._width, lane)), F32, vector, side)

    def _multiply(self, rows: list[str], totals: str) -> None:
        width, vector = self._width, type_name(F32, self._width)
        sums = [self.let(f"alloca {vector}", early=True) for _ in rows]  # LLVM makes them registers
        for number, place in enumerate(sums):
            self.store(place, F32, "zeroinitializer", width)
            for line in range(0, width, _FLOATS_IN_A_LINE):
                soon = self.at(totals, (width, number), (1, line))
                self.lines.append(f"call void @llvm.prefetch(ptr {soon}, i32 0, i32 3, i32 1)")
        with self.repeat(self._terms) as term, self.repeat(self.lanes) as lane:
            within = (self.lanes * width, term), (width, lane)
            columns = self.load(self.at(self.in_scratch(self._panel), *within), F32, width)
            start = (self.lanes, self.look_up(self._rows.terms, term)), (1, lane)
            for row, place in zip(rows, sums, strict=True):
                factor = self.splat(self.load(self.at(row, *start), F32, 1), F32, width)
                operands = (factor, columns, self.load(place, F32, width))
                typed = ", ".join(f"{vector} {operand}" for operand in operands)
                self.store(place, F32, self.let(f"call {vector} @llvm.fmuladd({typed})"), width)
        for number, place in enumerate(sums):
            self.add_to(self.at(totals, (width, number)), place, width)
