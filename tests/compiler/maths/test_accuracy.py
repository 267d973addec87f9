"""The float32 functions against float64, over every exponent."""

import numpy as np
import pytest
from jax import lax
from scipy import special

import jaxes

# The reference, and the largest error in units in the last place.
FUNCTIONS = {
    "acos": (np.arccos, 4),
    "acosh": (np.arccosh, 4),
    "asin": (np.arcsin, 4),
    "asinh": (np.arcsinh, 4),
    "atan": (np.arctan, 3),
    "atanh": (np.arctanh, 4),
    "cbrt": (np.cbrt, 1),
    "cos": (np.cos, 2),
    "cosh": (np.cosh, 4),
    "erf": (special.erf, 3),
    "erf_inv": (special.erfinv, 5),
    "erfc": (special.erfc, 7),
    "exp": (np.exp, 2),
    "exp2": (np.exp2, 2),
    "expm1": (np.expm1, 3),
    "log": (np.log, 3),
    "log1p": (np.log1p, 3),
    "logistic": (special.expit, 3),
    "sin": (np.sin, 2),
    "sinh": (np.sinh, 4),
    "tan": (np.tan, 4),
    "tanh": (np.tanh, 4),
}
TINY = np.finfo(np.float32).tiny


def samples(seed):
    rng = np.random.default_rng(seed)
    anywhere = rng.integers(0, 2**32, 200_000, dtype=np.uint32).view(np.float32)
    near_one = 1 + rng.choice([-1, 1], 20_000) * 2.0 ** rng.uniform(-24, 0, 20_000)
    right_angles = np.pi / 2 * rng.integers(1, 2 ** rng.integers(2, 24, 20_000))
    usual = [rng.uniform(-limit, limit, 50_000) for limit in (1, 10, 130)]
    with np.errstate(invalid="ignore"):
        x = np.concatenate([anywhere, near_one, -near_one, right_angles, *usual]).astype(np.float32)
    return rng.permutation(np.where(np.abs(x) < 4 * TINY, 0, x))  # XLA flushes subnormals to zero


def worst_ulps(actual, reference, *args):
    with np.errstate(all="ignore"):
        exact = reference(*(x.astype(np.float64) for x in args))
        rounded, actual = exact.astype(np.float32), np.asarray(actual)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(actual[~finite], rounded[~finite])
        error = np.abs(actual - exact)[finite]
        return np.where(error < 4 * TINY, 0, error / np.spacing(np.abs(rounded[finite]))).max()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_argument(name):
    (reference, limit), x = FUNCTIONS[name], samples(0)
    assert worst_ulps(jaxes.fuse(getattr(lax, name))(x), reference, x) <= limit


@pytest.mark.parametrize(
    ("f", "reference", "limit"),
    [(lax.pow, np.power, 1), (lax.atan2, np.arctan2, 4), (lax.rem, np.fmod, 0)],
)
def test_two_arguments(f, reference, limit):
    x, y = samples(0), samples(1)
    assert worst_ulps(jaxes.fuse(f)(x, y), reference, x, y) <= limit
