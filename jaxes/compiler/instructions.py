"""LLVM's spelling of types, constants and operations."""

import struct

import numpy as np

from jaxes.compiler.ir import BOOL, Node

# By the kind of the operands: float, signed, and unsigned or boolean.
_BINARY = {
    "add": ("fadd contract", "add", "add"),
    "sub": ("fsub contract", "sub", "sub"),
    "mul": ("fmul contract", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
}
_INTRINSICS = {
    "abs": ("fabs", "abs", ""),
    "min": ("minimum", "smin", "umin"),
    "max": ("maximum", "smax", "umax"),
    "popcount": ("", "ctpop", "ctpop"),
    "clz": ("", "ctlz", "ctlz"),
    "rint": ("roundeven", "", ""),
    **{op: (op, "", "") for op in ("sqrt", "fma", "floor", "ceil", "trunc", "copysign")},
}


def type_name(dtype: np.dtype, lanes: int = 1) -> str:
    if dtype.kind == "f":
        name = "float" if dtype.itemsize == 4 else "double"
    else:
        name = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return name if lanes == 1 else f"<{lanes} x {name}>"


def memory_type(dtype: np.dtype, lanes: int = 1) -> str:
    """A boolean takes a byte in memory, as it does in XLA."""
    return type_name(np.dtype(np.uint8) if dtype == BOOL else dtype, lanes)


def literal(value: np.generic, lanes: int = 1) -> str:
    if value.dtype.kind == "f":
        text = "0x" + struct.pack(">d", value.item()).hex()
    else:
        text = str(int(value.item()))
    return text if lanes == 1 else f"splat ({type_name(value.dtype)} {text})"


def instruction(node: Node, operands: list[str], lanes: int) -> str:
    """The right-hand side that computes `node` from its operands' names."""
    op, source, result = node.op, node.args[0].dtype, type_name(node.dtype, lanes)
    typed = [
        f"{type_name(x.dtype, lanes)} {name}" for x, name in zip(node.args, operands, strict=True)
    ]
    kind = "fi".index(source.kind) if source.kind in "fi" else 2
    if op in _BINARY:
        return f"{_BINARY[op][kind]} {typed[0]}, {operands[1]}"
    if op in _INTRINSICS:
        name = _INTRINSICS[op][kind]
        edges_defined = ["i1 false"] if name in ("abs", "ctlz") else []
        return f"call {result} @llvm.{name}({', '.join(typed + edges_defined)})"
    if op == "select":
        return f"select {', '.join(typed)}"
    if op == "neg":
        return f"fneg {typed[0]}" if kind == 0 else f"sub {result} zeroinitializer, {operands[0]}"
    if op == "not":
        return f"xor {typed[0]}, {literal(~source.type(0), lanes)}"
    cast = "bitcast" if op == "bitcast" else _conversion(source, node.dtype)
    return f"{cast} {typed[0]} to {result}"


def _conversion(source: np.dtype, target: np.dtype) -> str:
    widens = source == BOOL or target.itemsize > source.itemsize
    if source.kind == "f" and target.kind == "f":
        return "fpext" if widens else "fptrunc"
    if source.kind == "f":
        return "fptosi" if target.kind == "i" else "fptoui"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if widens:
        return "sext" if source.kind == "i" else "zext"
    return "bitcast" if target.itemsize == source.itemsize else "trunc"
