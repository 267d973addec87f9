"""Rounding, classification and remainders, for float32 and float64."""

import numpy as np

from jaxes.compiler.ir import F32, I32, I64, Collection, Node


def as_integer(x: Node) -> Node:
    return x.bits(I32 if x.dtype == F32 else I64)


def is_finite(x: Node) -> Node:
    return abs(x) < np.inf


def is_negative(x: Node) -> Node:
    """The sign bit, which -0 has too."""
    return as_integer(x) < 0


def nearest_multiple(x: Node, inverse_step: float) -> tuple[Node, Node]:
    """round(x / step) as a float and as an integer, where that is below 2**22."""
    # Adding this leaves no bits for a fraction, and the integer in the low bits.
    shifter = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = x.fma(inverse_step, shifter)
    return shifted - shifter, as_integer(shifted) - as_integer(shifter)


def power_of_two(exponent: Node, dtype: np.dtype) -> Node:
    info = np.finfo(dtype)
    return ((exponent + (info.maxexp - 1)) << info.nmant).bits(dtype)


def round_half_away(x: Node) -> Node:
    whole = x.apply("trunc")
    return (abs(x - whole) >= 0.5).choose(whole + x.like(1).apply("copysign", x), whole)


def to_integer(x: Node, dtype: np.dtype) -> Node:
    """Truncate, saturating at the type's ends; NaN gives 0."""
    info = np.iinfo(dtype)
    too_large = x >= float(info.max + 1)
    inside = (x.ne(x) | too_large).choose(0, x.apply("max", float(info.min)))
    return too_large.choose(info.max, inside.to(dtype))


def remainder(x: Node, y: Node) -> Node:
    """C's fmod, exactly. Each round takes off up to 20 bits of the quotient."""
    size, step, mantissa = abs(x), abs(y), np.finfo(x.dtype).nmant
    defined = is_finite(x) & (step > 0)

    def reduce(carries: list[Node]) -> tuple[list[Node], list[Collection]]:
        left = carries[1]
        gap = (as_integer(left) >> mantissa) - (as_integer(step) >> mantissa)
        multiple = (as_integer(step) + ((gap - 20).apply("max", 0) << mantissa)).bits(x.dtype)
        quotient = (left / multiple).apply("trunc").apply("max", 1)
        rest = quotient.fma(-multiple, left)
        # The quotient was rounded up past a whole number.
        rest = is_negative(rest).choose((quotient - 1).fma(-multiple, left), rest)
        return [rest >= step, rest], []

    (_, left), _ = x.graph.loop([defined & (size >= step), size], reduce)
    return defined.choose(left.apply("copysign", x), np.nan)
