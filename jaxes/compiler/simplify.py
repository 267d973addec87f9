"""Fold constants and apply identities as each operation is made.

Every identity keeps NaN and infinity where they are, so a float times 0 is left alone. The one
departure from JAX is that a sum of zeros may have either sign.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxes.compiler.ir import BOOL, U32, U64, Node


def _divide(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


FOLDS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": np.fmod,
    "fma": lambda a, b, c: np.longdouble(a) * b + c,
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "min": np.minimum,
    "max": np.maximum,
    "copysign": np.copysign,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "convert": lambda a: a,
    "pack": lambda high, low: U64.type(high) << U64.type(32) | U64.type(low),
    "high": lambda a: a >> U64.type(32),
    "low": lambda a: a.astype(U32),
}


def simplify(op: str, dtype: np.dtype, args: tuple[Node, ...]) -> Node | None:
    """A simpler node with the same value, if there is one. A constant operand comes last."""
    if all(arg.op == "const" for arg in args):
        if op == "bitcast":
            return args[0].graph.const(args[0].attr.view(dtype), dtype)
        if op in FOLDS:
            return args[0].graph.const(FOLDS[op](*(a.attr for a in args)).astype(dtype), dtype)
    if op == "convert" and args[0].dtype == BOOL and dtype.kind == "f":
        return args[0].choose(args[0].graph.const(1, dtype), 0)
    identity = _IDENTITIES.get(op)
    return identity(*args) if identity else None


def is_const(node: Node, value: Any) -> bool:
    return node.op == "const" and bool(node.attr == value)


def _is_negation(node: Node) -> bool:
    """Whether `node` is -x or 0 - x. Cross products with a constant axis leave many of these."""
    return node.op == "neg" or (node.op == "sub" and is_const(node.args[0], 0))


def _opposite(term: Node) -> Node | None:
    """`-term`, if that takes fewer operations than `term`. A zero may have either sign."""
    if _is_negation(term):
        return term.args[-1]
    for a, b in (term.args, term.args[::-1]) if term.op == "mul" else ():
        if _is_negation(a):
            return a.args[-1] * b
    return None


def _add(a: Node, b: Node) -> Node | None:
    if is_const(b, 0):
        return a
    if (opposite := _opposite(b)) is not None:
        return a - opposite
    return None if (opposite := _opposite(a)) is None else b - opposite


def _sub(a: Node, b: Node) -> Node | None:
    if is_const(b, 0):
        return a
    return None if (opposite := _opposite(b)) is None else a + opposite


def _mul(a: Node, b: Node) -> Node | None:
    if is_const(b, 0) and b.dtype.kind != "f":
        return b
    if is_const(b, 1):
        return a
    if a.graph.exact_nans:
        return None
    # Signs move outward, where they merge into sums and expose common products.
    if a.op == "neg":
        return -(a.args[0] * b)
    if b.op == "neg" or (b.op == "const" and b.dtype.kind == "f" and b.attr < 0):
        return -(a * -b)
    return None


def _div(a: Node, b: Node) -> Node | None:
    if is_const(b, 1):
        return a
    if b.op == "const" and b.dtype.kind == "f":
        inverse = 1 / b.attr  # XLA also multiplies by a constant's inverse
        if np.finfo(b.dtype).tiny <= abs(inverse) < np.inf:
            return a * inverse
    return None


def _and(a: Node, b: Node) -> Node | None:
    if b.op == "const":
        return b if not b.attr else a if not ~b.attr else None
    return a if a is b else None


def _or(a: Node, b: Node) -> Node | None:
    if b.op == "const":
        return a if not b.attr else b if not ~b.attr else None
    return a if a is b or _implies(b, a) else b if _implies(a, b) else None


def _implies(equal: Node, close: Node) -> bool:
    """Whether these are `x == 0` and `|x| <= tolerance`, which `jnp.isclose(x, 0)` combines."""
    if (equal.op, close.op) != ("eq", "le"):
        return False
    (x, zero), (size, tolerance) = equal.args, close.args
    is_bound = tolerance.op == "const" and tolerance.attr >= 0
    return is_const(zero, 0) and is_bound and size.op == "abs" and size.args[0] is x


def _abs(a: Node) -> Node | None:
    return a if a.op == "abs" else abs(a.args[-1]) if _is_negation(a) else None


def _eq(a: Node, b: Node) -> Node | None:
    return a.args[-1].eq(b) if is_const(b, 0) and _is_negation(a) else None


def _select(condition: Node, a: Node, b: Node) -> Node | None:
    if condition.op == "const":
        return a if condition.attr else b
    if condition.op == "not":
        return condition.args[0].choose(b, a)
    return a if a is b else None


def _undoes(op: str, position: int = 0) -> Callable[[Node], Node | None]:
    return lambda a: a.args[position] if a.op == op else None


def _keeps_left_at_zero(a: Node, b: Node) -> Node | None:
    return a if is_const(b, 0) else None


_IDENTITIES: dict[str, Callable[..., Node | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "and": _and,
    "or": _or,
    "xor": _keeps_left_at_zero,
    "shl": _keeps_left_at_zero,
    "shr": _keeps_left_at_zero,
    "select": _select,
    "neg": _undoes("neg"),
    "not": _undoes("not"),
    "high": _undoes("pack", 0),
    "low": _undoes("pack", 1),
    "abs": _abs,
    "eq": _eq,
    "min": lambda a, b: a if a is b else None,
    "max": lambda a, b: a if a is b else None,
}
