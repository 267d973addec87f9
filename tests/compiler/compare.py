"""`jax.vmap` is the reference for `fuse`."""

import itertools

import jax
import numpy as np

import jaxes
from jaxes.compiler.boundary import raw_key
from tests.emitters import usual_jit

EDGE_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 3.0, -3.0, 7.25, 1e-20, -1e-20]
EDGE_FLOATS += [2.0**31, -(2.0**31), 2.0**32, 1e20, -1e20, 3e38, np.inf, -np.inf, np.nan]


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.array(EDGE_FLOATS, dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    info, bits = np.iinfo(dtype), 8 * dtype.itemsize
    values = [0, 1, 2, 3, 7, -1, -2, -7, bits - 1, bits, bits + 1, 100, info.min, info.max]
    return np.array([v for v in values if v >= info.min], dtype)


def edge_pairs(dtype):
    return np.array(list(itertools.product(edge_values(dtype), repeat=2))).T


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def integers(low, high, *shape, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape, dtype=np.int32)


def assert_same(actual, expected, rtol=2e-6, atol=0.0):
    """Floats are close; all else is equal."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, a), b in zip(
        jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
    ):
        where = jax.tree_util.keystr(path)
        assert (a.shape, a.dtype) == (b.shape, b.dtype), where
        a, b = np.asarray(raw_key(a)), np.asarray(raw_key(b))
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=rtol, atol=atol, err_msg=where)
        else:
            np.testing.assert_array_equal(a, b, err_msg=where)


def assert_fuses(f, *args, in_axes=0, **tolerance):
    expected = usual_jit(jax.vmap(f, in_axes))(*args)
    assert_same(jaxes.fuse(f, in_axes)(*args), expected, **tolerance)
