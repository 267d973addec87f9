"""How NaN and infinity travel through a program's float operations."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxes.compiler.ir import Node
from jaxes.compiler.simplify import FOLDS, is_const

_POLYNOMIAL = frozenset({"add", "sub", "mul", "fma", "neg", "abs"})
_ROUNDING = frozenset({"floor", "ceil", "trunc", "rint"})
_KEEP_NAN = _POLYNOMIAL | _ROUNDING | {"sqrt", "div", "min", "max"}
Range = tuple[float, float]
_ANY: Range = (-np.inf, np.inf)


def passes_nan_from(node: Node) -> tuple[Node, ...]:
    """The operands that make `node` NaN if they are NaN."""
    return node.args if node.op in _KEEP_NAN else ()


def passes_non_finite_from(node: Node) -> tuple[Node, ...]:
    """The operands that make `node` non-finite if they are non-finite."""
    if node.op in _POLYNOMIAL or node.op in _ROUNDING:
        return node.args
    return node.args[:1] if node.op in ("sqrt", "div", "copysign") else ()


def constant_unless_nan(nodes: Iterable[Node]) -> dict[Node, Any]:
    """The nodes that have only one possible value besides NaN, such as `0 * x + 1`."""
    values: dict[Node, Any] = {}
    for node in _floats_in_order(nodes):
        operands = [values.get(arg) for arg in passes_nan_from(node)]
        if node.op == "const":
            values[node] = node.attr
        elif operands and None not in operands:
            values[node] = FOLDS[node.op](*operands).astype(node.dtype)
        elif node.is_zero or (node.op == "mul" and 0 in operands):
            values[node] = node.dtype.type(0)
    return values


def origins_of_non_finite(nodes: Iterable[Node]) -> set[Node]:
    """The nodes that may be non-finite though their operands are finite. Overflow is left aside."""
    ranges: dict[Node, Range] = {}
    origins = set()
    for node in _floats_in_order(nodes):
        operands = [ranges.get(arg, _ANY) for arg in node.args if arg.dtype.kind == "f"]
        ranges[node] = _range(node, operands)
        if node.op == "div":
            low, high = operands[1]
            risky = low <= 0 <= high and not _replaces_zero(node.args[1])
        elif node.op == "sqrt":
            risky = operands[0][0] < 0
        elif node.op == "const":
            risky = not np.isfinite(node.attr)
        elif node.op == "data":
            risky = not np.isfinite(np.frombuffer(node.attr[1], node.dtype)).all()
        else:
            risky = node.op in ("argument", "bitcast", "libm")
        if risky:
            origins.add(node)
    return origins


def _floats_in_order(nodes: Iterable[Node]) -> list[Node]:
    """The float nodes, with each operand before the nodes that use it."""
    return sorted({x for x in nodes if x.dtype.kind == "f"}, key=lambda x: x.id)


def _range(node: Node, operands: list[Range]) -> Range:
    """Bounds on a value that is not NaN, from those of its float operands."""
    low, high = _ANY
    match node.op, operands:
        case "const", _:
            low = high = node.attr
        case "abs" | "sqrt", _:
            low = 0
        case "mul", _ if node.args[0] is node.args[1]:
            low = 0
        case "mul", [(a, _), (b, _)] if min(a, b) >= 0:
            low = 0
        case "add", [(a, b), (c, d)]:
            low, high = a + c, b + d
        case "sub", [(a, b), (c, d)]:
            low, high = a - d, b - c
        case "max", [(a, b), (c, d)]:
            low, high = max(a, c), max(b, d)
        case "min", [(a, b), (c, d)]:
            low, high = min(a, c), min(b, d)
        case "select", [(a, b), (c, d)]:
            low, high = min(a, c), max(b, d)
    return (low, high) if low <= high else _ANY


def _replaces_zero(node: Node) -> bool:
    """Whether it is a guarded divisor: `where(x == 0, c, x)` or `x + c * (x == 0)`."""

    def is_nonzero_where_zero(term: Node, x: Node) -> bool:
        if term.op == "mul" and is_nonzero(term.args[1]):
            term = term.args[0]
        if term.op != "select":
            return False
        test, value, otherwise = term.args
        is_test = test.op == "eq" and test.args[0] is x and is_const(test.args[1], 0)
        return is_test and is_nonzero(value) and (otherwise is x or is_const(otherwise, 0))

    def is_nonzero(x: Node) -> bool:
        return x.op == "const" and x.attr != 0

    if node.op == "add":
        return is_nonzero_where_zero(*node.args) or is_nonzero_where_zero(*node.args[::-1])
    return node.op == "select" and is_nonzero_where_zero(node, node.args[2])
