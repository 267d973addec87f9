"""float16 against NumPy's, which rounds after every operation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from tests.compiler.compare import assert_fuses, integers, normal

EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


@np.errstate(over="ignore")
def test_every_value_and_every_tie_rounds_as_numpy_does():
    halves = np.sort(EVERY_HALF[np.isfinite(EVERY_HALF)]).astype(np.float32)
    ties = np.append((halves[1:] + halves[:-1]) / 2, np.float32([65520, -65520]))
    beside = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    x = np.concatenate([halves, ties, *beside, np.float32([np.inf, -np.inf, 3e38, -1e-30, np.nan])])
    got = np.asarray(jaxes.fuse(lambda x: x.astype(jnp.float16).astype(jnp.float32))(x))
    np.testing.assert_array_equal(got, x.astype(np.float16).astype(np.float32))
    np.testing.assert_array_equal(np.signbit(got[:-1]), np.signbit(x[:-1]))


@np.errstate(all="ignore")
def test_arithmetic_rounds_after_each_operation():
    a, b, c = np.random.default_rng(0).choice(EVERY_HALF, (3, 4096))
    f = lambda a, b, c: (a * b + c, a / b - c, a < b * c)
    for got, expected in zip(jaxes.fuse(f)(a, b, c), f(a, b, c), strict=True):
        assert got.dtype == expected.dtype
        np.testing.assert_array_equal(got, expected)


def test_it_passes_through_loops_tables_and_constants():
    table = normal(2000).astype(np.float16)

    def f(x, i):
        total = jax.lax.fori_loop(0, 3, lambda _, y: y + x, jnp.zeros_like(x))
        return total.at[i].set(0.1), jnp.asarray(table)[i], x.at[i].get(mode="fill"), x.argmax()

    assert_fuses(f, normal(9, 4).astype(np.float16), integers(0, 6, 9))


def test_its_bits_are_refused():
    with pytest.raises(jaxes.FuseError, match="bits of a float16"):
        jaxes.fuse(lambda x: x.view(jnp.uint16))(EVERY_HALF[:4])
