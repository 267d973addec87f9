"""The lines of an LLVM function: names, blocks, loads and stores."""

import numpy as np

from jaxes.compiler.instructions import memory_type, type_name
from jaxes.compiler.ir import BOOL, I32

# LLVM takes time quadratic in a block's length, and far more so in its stores. Short blocks are
# no remedy: cut every 400 lines, Ant runs a third slower.
_MOST_LINES, _MOST_STORES = 12_000, 128


class Writer:
    splits_blocks = True

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self._local: dict[tuple[object, ...], str] = {}  # loads and splats of the present block
        self._count = 0
        self._block, self._block_start, self._stores = "start", 0, 0

    def let(self, text: str, early: bool = False) -> str:
        name = f"%{self._fresh('v')}"
        (self.prologue if early else self.lines).append(f"{name} = {text}")
        return name

    def load(self, pointer: str, dtype: np.dtype, lanes: int) -> str:
        text = f"load {memory_type(dtype, lanes)}, ptr {pointer}, align {self.alignment(dtype)}"
        return self._from_memory(self.let(text), dtype, lanes)

    def store(self, pointer: str, dtype: np.dtype, value: str, lanes: int) -> None:
        typed = self._to_memory(value, dtype, lanes)
        self.lines.append(f"store {typed}, ptr {pointer}, align {self.alignment(dtype)}")
        self._stores += 1

    def splat(self, value: str, dtype: np.dtype, lanes: int) -> str:
        scalar, vector = type_name(dtype), type_name(dtype, lanes)
        one = self.let(f"insertelement {vector} poison, {scalar} {value}, i32 0")
        everywhere = f"{type_name(I32, lanes)} zeroinitializer"
        return self.let(f"shufflevector {vector} {one}, {vector} poison, {everywhere}")

    def alignment(self, dtype: np.dtype) -> int:
        return dtype.itemsize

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
