"""The circular functions and their inverses."""

import functools
import math
from fractions import Fraction

import numpy as np

from jaxes.compiler.ir import F32, F64, I32, I64, U64, Node
from jaxes.compiler.maths.floats import as_integer, is_finite, is_negative, nearest_multiple
from jaxes.compiler.maths.polynomials import fitted

_SIN_TAIL = fitted(lambda z: (np.sin(z**0.5) / z**0.5 - 1) / z, 0, 0.64, 2)
_COS_TAIL = fitted(lambda z: (np.cos(z**0.5) - 1) / z, 0, 0.64, 3)
_ATAN_TAIL = fitted(lambda z: (np.arctan(z**0.5) / z**0.5 - 1) / z, 0, 1, 8)
_LARGE_ANGLE = 32768.0


@functools.cache
def _pi() -> Fraction:
    """To some 280 bits, by Machin's formula."""

    def atan_of_inverse(n: int) -> Fraction:
        return sum(
            (Fraction((-1) ** k, (2 * k + 1) * n ** (2 * k + 1)) for k in range(60)), Fraction()
        )

    return 16 * atan_of_inverse(5) - 4 * atan_of_inverse(239)


@functools.cache
def _turns_by_exponent() -> tuple[np.ndarray, np.ndarray]:
    """For each float32 exponent, the fraction of a turn in one last-place unit: 64 + 32 bits."""
    turns = [int(Fraction(2) ** (e - 150 + 96) / (2 * _pi())) % 2**96 for e in range(256)]
    return np.array([t >> 32 for t in turns], U64), np.array([t % 2**32 for t in turns], U64)


def _reduce_large(x: Node) -> list[Node]:
    """Payne and Hanek's reduction: whole turns overflow out of a 64-bit product."""
    graph, bits = x.graph, as_integer(abs(x))
    high, low = (graph.load(graph.data(t), 0, bits >> 23) for t in _turns_by_exponent())
    mantissa = ((bits & 0x7FFFFF) | 0x800000).to(U64)
    turn = mantissa * high + ((mantissa * low) >> 32)
    turn = (x < 0).choose(-turn, turn)
    quadrant = (turn + 2**61) >> 62
    angle = (turn - (quadrant << 62)).to(I64).to(F64) * (2 * math.pi / 2**64)
    return [quadrant.to(I32), is_finite(x).choose(angle.to(F32), np.nan)]


def _reduce(x: Node) -> list[Node]:
    """q and r, such that x = q pi / 2 + r and r is within about pi / 4."""
    multiple, quadrant = nearest_multiple(x, 2 / math.pi)
    rest, remaining = x, _pi() / 2
    for _ in range(3):
        part = float(np.float32(float(remaining)))
        rest, remaining = multiple.fma(-part, rest), remaining - Fraction(part)
    return x.graph.branch(abs(x) > _LARGE_ANGLE, lambda: _reduce_large(x), [quadrant, rest])


def _sine(x: Node, quarter_turns: int) -> Node:
    quadrant, r = x.graph.once(("reduce angle", x.id), lambda: _reduce(x))
    quadrant, z = quadrant + quarter_turns, r * r
    value = (quadrant & 1).ne(0).choose(z.fma(_COS_TAIL(z), 1), (r * z).fma(_SIN_TAIL(z), r))
    return (quadrant & 2).ne(0).choose(-value, value)


def sin(x: Node) -> Node:
    return _sine(x, 0)


def cos(x: Node) -> Node:
    return _sine(x, 1)


def tan(x: Node) -> Node:
    return sin(x) / cos(x)


def atan2(y: Node, x: Node) -> Node:
    across, up = abs(x), abs(y)
    steep = up > across
    shorter, longer = steep.choose(across, up), steep.choose(up, across)
    slope = shorter / longer.eq(0).choose(1, longer)
    slope = (shorter.eq(np.inf) & longer.eq(np.inf)).choose(1, slope)
    angle = (slope * slope * slope).fma(_ATAN_TAIL(slope * slope), slope)
    angle = steep.choose(math.pi / 2 - angle, angle)
    return is_negative(x).choose(math.pi - angle, angle).apply("copysign", y)


def atan(x: Node) -> Node:
    return atan2(x, x.like(1))


def asin(x: Node) -> Node:
    return atan2(x, ((1 - x) * (1 + x)).apply("sqrt"))


def acos(x: Node) -> Node:
    return atan2(((1 - x) * (1 + x)).apply("sqrt"), x)
