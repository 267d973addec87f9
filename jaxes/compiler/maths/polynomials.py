"""Polynomials fitted at import, in place of tables of coefficients."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from jaxes.compiler.ir import Node


def fitted(
    f: Callable[[np.ndarray], np.ndarray], low: float, high: float, degree: int
) -> Callable[[Node], Node]:
    """Interpolate `f` at Chebyshev points, which is within a few percent of the best fit."""
    # Powers of a variable that stays far from zero would cancel each other.
    centre = float(np.float32((low + high) / 2)) if low > 0 else 0.0
    series = Chebyshev.interpolate(lambda x: f(x + centre), degree, [low - centre, high - centre])
    coefficients = series.convert(kind=Polynomial).coef

    def evaluate(x: Node) -> Node:
        x = x - centre
        value = x.like(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            value = value.fma(x, coefficient)
        return value

    return evaluate
