"""Exponentials, logarithms, powers and the hyperbolic functions."""

import math

import numpy as np

from jaxes.compiler.ir import F32, F64, Node
from jaxes.compiler.maths.floats import (
    as_integer,
    is_finite,
    is_negative,
    nearest_multiple,
    power_of_two,
)
from jaxes.compiler.maths.polynomials import fitted

_LN2 = math.log(2)


def _exp_tail(r: np.ndarray) -> np.ndarray:
    """(exp(r) - 1 - r) / r**2, as a series because the formula cancels."""
    return np.sum([r**k / math.factorial(k + 2) for k in range(16)], axis=0)


def _log_tail(z: np.ndarray) -> np.ndarray:
    """(2 atanh(s) - 2 s) / s**3, for z = s**2."""
    return np.sum([2 * z**k / (2 * k + 3) for k in range(12)], axis=0)


# float64 serves `power` alone, which needs about ten digits.
_EXP_TAIL = {t: fitted(_exp_tail, -0.35, 0.35, degree) for t, degree in ((F32, 4), (F64, 6))}
_LOG_TAIL = {t: fitted(_log_tail, 0, 0.03, degree) for t, degree in ((F32, 2), (F64, 4))}


def _split_exp(x: Node) -> tuple[Node, Node]:
    """n and p, such that exp(x) = 2**n * (1 + p)."""
    multiple, n = nearest_multiple(x, 1 / _LN2)
    head = float(x.dtype.type(_LN2))
    r = multiple.fma(head - _LN2, multiple.fma(-head, x))
    return n, _small_expm1(r)


def _small_expm1(r: Node) -> Node:
    return (r * r).fma(_EXP_TAIL[r.dtype](r), r)


def _scaled(n: Node, p: Node) -> Node:
    """2**n * (1 + p), in two steps so that it overflows and underflows where it should."""
    half = power_of_two(n >> 1, p.dtype)
    return half.fma(p, half) * power_of_two(n - (n >> 1), p.dtype)


def _moderate_expm1(x: Node) -> Node:
    n, p = _split_exp(x)
    scale = power_of_two(n, x.dtype)
    return scale.fma(p, scale - 1)


def exp(x: Node) -> Node:
    return _scaled(*_split_exp(x.clamp(-110, 90)))


def exp2(x: Node) -> Node:
    x = x.clamp(-160, 130)
    multiple, n = nearest_multiple(x, 1)
    return _scaled(n, _small_expm1((x - multiple) * _LN2))


def expm1(x: Node) -> Node:
    return (x > 20).choose(exp(x), _moderate_expm1(x.clamp(-20, 20)))


def logistic(x: Node) -> Node:
    return 1 / (1 + exp(-x))


def log(x: Node) -> Node:
    info = np.finfo(x.dtype)
    subnormal = x < info.tiny
    bits = as_integer(subnormal.choose(x * 2.0**32, x))
    # x = 2**exponent * m, with m between sqrt(1/2) and sqrt(2).
    exponent = (bits - as_integer(x.like(math.sqrt(0.5)))) >> info.nmant
    m = (bits - (exponent << info.nmant)).bits(x.dtype)
    s = (m - 1) / (m + 1)
    log_m = (s * s * s).fma(_LOG_TAIL[x.dtype](s * s), s + s)
    value = subnormal.choose(exponent - 32, exponent).to(x.dtype).fma(_LN2, log_m)
    value = (x < np.inf).choose(value, x)
    return (x > 0).choose(value, x.eq(0).choose(-np.inf, x.like(np.nan)))


def log1p(x: Node) -> Node:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + is_finite(lost).choose(lost, 0)


def power(x: Node, y: Node) -> Node:
    """In float64, since exp magnifies the logarithm's rounding error up to 88 times."""
    size = exp(y.to(F64) * log(abs(x).to(F64))).to(F32)
    whole = y.apply("trunc").eq(y)
    odd = whole & (y * 0.5).apply("trunc").ne(y * 0.5)
    value = (odd & is_negative(x)).choose(-size, size)
    value = ((x < 0) & is_finite(x) & ~whole).choose(np.nan, value)
    return (y.eq(0) | x.eq(1) | (x.eq(-1) & abs(y).eq(np.inf))).choose(1, value)


def cbrt(x: Node) -> Node:
    return exp(log(abs(x).to(F64)) * (1 / 3)).to(F32).apply("copysign", x)


def tanh(x: Node) -> Node:
    grown = _moderate_expm1(x.clamp(-10, 10) * 2)
    return grown / (grown + 2)


def sinh(x: Node) -> Node:
    grown = _moderate_expm1(abs(x).apply("min", 20))
    return (abs(x) > 20).choose(cosh(x), (grown + grown / (grown + 1)) * 0.5).apply("copysign", x)


def cosh(x: Node) -> Node:
    root = exp(abs(x) * 0.5)  # exp(x) itself overflows before cosh(x) does
    return (root * 0.5).fma(root, 0.5 / (root * root))


def asinh(x: Node) -> Node:
    a = abs(x)
    moderate = log1p(a + a * a / (1 + a.fma(a, 1).apply("sqrt")))
    return (a > 1e9).choose(log(a) + _LN2, moderate).apply("copysign", x)


def acosh(x: Node) -> Node:
    t = x - 1
    moderate = log1p(t + (t * (t + 2)).apply("sqrt"))
    return (x < 1).choose(np.nan, (x > 1e9).choose(log(x) + _LN2, moderate))


def atanh(x: Node) -> Node:
    a = abs(x)
    return (log1p(a * 2 / (1 - a)) * 0.5).apply("copysign", x)
