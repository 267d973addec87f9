"""The error function, its complement, and the inverse that normal samples need."""

import math

import numpy as np
from scipy import special

from jaxes.compiler.ir import Node
from jaxes.compiler.maths.exponential import exp, log
from jaxes.compiler.maths.polynomials import fitted


def _inverse_ratio(w: np.ndarray) -> np.ndarray:
    """erfinv(x) / x, which is smooth in w = -log(1 - x**2) (Giles, 2011)."""
    x = np.sqrt(-np.expm1(-w))
    return special.erfinv(x) / x


_ERF = fitted(lambda z: special.erf(z**0.5) / z**0.5, 0, 1, 6)
_SCALED_ERFC = fitted(lambda t: special.erfcx(2 / t - 2) / t, 2 / 13, 1, 9)
_INVERSE_CENTRE = fitted(_inverse_ratio, 1e-9, 5, 9)
_INVERSE_TAIL = fitted(lambda root: _inverse_ratio(root**2), 5**0.5, 4.1, 9)


def erf(x: Node) -> Node:
    return (abs(x) < 1).choose(x * _ERF(x * x), (1 - erfc(abs(x))).apply("copysign", x))


def erfc(x: Node) -> Node:
    a = abs(x).apply("min", 11)
    t, square = 2 / (a + 2), a.fma(a, 0)
    tail = exp(-square) * (1 - a.fma(a, -square)) * t * _SCALED_ERFC(t)
    return (x < 0).choose(2 - tail, tail)


def erf_inv(x: Node) -> Node:
    w = -log((-x).fma(x, 1))
    ratio = (w < 5).choose(_INVERSE_CENTRE(w), _INVERSE_TAIL(w.apply("sqrt")))
    return x * abs(x).eq(1).choose(np.inf, ratio)


def libm(name: str, *args: Node) -> Node:
    """A float64 function of the C library, which runs one lane at a time."""
    return args[0].graph.op("libm", args[0].dtype, args, name)


def erf_inv64(x: Node) -> Node:
    """Newton's method from Winitzki's approximation; the C library has no inverse."""
    a = abs(x)
    w = -libm("log1p", -a * a)
    middle = 2 / (math.pi * 0.147) - w * 0.5
    y = ((middle * middle + w / 0.147).apply("sqrt") - middle).apply("max", 0).apply("sqrt")
    for _ in range(5):
        miss = (a < 0.5).choose(libm("erf", y) - a, (1 - a) - libm("erfc", y))
        y = y - miss * (math.sqrt(math.pi) / 2) * libm("exp", y * y)
    return a.eq(1).choose(np.inf, y).apply("copysign", x)
