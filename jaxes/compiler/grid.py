"""The batch that a nest of `jax.vmap` makes, and where each element's arguments lie."""

import math
from typing import NamedTuple


class Grid(NamedTuple):
    shape: tuple[int, ...]
    spans: tuple[tuple[bool, ...], ...]  # for each argument, which of the grid's axes it has

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def batched(self) -> tuple[bool, ...]:
        return tuple(any(span) for span in self.spans)

    def row_function(self, name: str, span: tuple[bool, ...]) -> str:
        """LLVM IR for an element's row in an argument that has the axes in `span`."""
        lines, row = [], "0"
        if all(span):
            span, row = (), "%item"
        for axis in (axis for axis, spanned in enumerate(span) if spanned):
            lines += [
                f"%outer{axis} = udiv i64 %item, {math.prod(self.shape[axis + 1 :])}",
                f"%place{axis} = urem i64 %outer{axis}, {self.shape[axis]}",
                f"%scaled{axis} = mul i64 {row}, {self.shape[axis]}",
                f"%row{axis} = add i64 %scaled{axis}, %place{axis}",
            ]
            row = f"%row{axis}"
        head = f"define internal i64 @{name}(i64 %item) alwaysinline {{"
        return "\n".join([head, *lines, f"ret i64 {row}", "}"])
