"""What docs/fuse.md says compiles: JAX's public functions, walked by name, and their gradients."""

import contextlib
import inspect
import itertools
import re
import warnings

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
from jax import lax

import jaxes
from jaxes.compiler.lowering import lower
from tests.compiler.compare import assert_fuses

# The only reasons for a refusal: primitives and types that the page does not list.
UNLISTED = """
    bessel_i0e bessel_i1e digamma igamma igammac igamma_grad_a lgamma polygamma random_gamma zeta
    regularized_incomplete_beta
    cholesky_update eig eigh geqrf hessenberg householder_product qr schur svd symmetric_product
    tridiagonal
    approx_top_k axis_index create_token pmax pmin psum rng_bit_generator
    bfloat16 complex complex64 conj
"""


def pools(x):
    image, window = jnp.outer(x, x[::-1]), ((2, 2), (1, 2), "SAME")
    starts = {lax.add: 0.0, lax.max: -np.inf, lax.min: np.inf}
    return [lax.reduce_window(image, start, f, *window) for f, start in starts.items()]


def convolution(f, *more, **named):
    return lambda x: f(matrix(x)[None, :2], matrix(x)[:2, :2, None] * x[:2], *more, **named)


def scatter(f):
    numbers = lax.ScatterDimensionNumbers((), (0,), (0,))
    return lambda x: f(x, indices(x)[:1, None], x[1:2], numbers, unique_indices=True)


def matrix(x):
    return jnp.outer(x, x) + jnp.eye(3)


def indices(x):
    return (x * 3).astype(jnp.int32)


def key(x):
    return jax.random.key(indices(x)[0])


# Each function gets the first of these lists of arguments that it accepts.
ARGUMENTS = [
    lambda x: (x,),
    lambda x: (x, x[::-1] / 2),
    lambda x: (indices(x),),
    lambda x: (indices(x), indices(x)[::-1] + 1),
    lambda x: (matrix(x),),
    lambda x: (matrix(x), x),
    lambda x: (matrix(x), matrix(x / 2)),
    lambda x: (x, indices(x)),
    lambda x: (x, 1),
    lambda x: (x, (0,)),
    lambda x: (indices(x), (0,)),
    lambda x: (x, 0, jnp.int32),
    lambda x: (matrix(x), 0, 1),
    lambda x: (x, x / 2, x * x),
    lambda x: (x > 0.5, x, -x),
    lambda x: ([x, -x],),
    lambda x: (key(x),),
    lambda x: (key(x), x),
    lambda x: (key(x), 3),
    lambda x: (key(x), x, x + 1),
    lambda x: (key(x), x - 1, x, x + 1),
    lambda x: (3,),
]
# Calls of the functions that accept none of them, or for which they make no sense.
CALLS = {
    "jnp.bincount": lambda x: jnp.bincount(indices(x), x, length=3),
    "jnp.choose": lambda x: jnp.choose(indices(x), [x, -x], mode="clip"),
    "jnp.compress": lambda x: jnp.compress(x > 0.5, x, size=2),
    "jnp.fill_diagonal": lambda x: jnp.fill_diagonal(matrix(x), x, inplace=False),
    "jnp.histogramdd": lambda x: jnp.histogramdd(matrix(x)[:, :2], bins=2)[0],
    "jnp.nonzero": lambda x: jnp.nonzero(x > 0.5, size=2),
    "jnp.put": lambda x: jnp.put(x, indices(x)[:1], x[2], inplace=False),
    "jnp.unique": lambda x: jnp.unique(x, return_counts=True, size=2),
    "jnp.unpackbits": lambda x: jnp.unpackbits((x * 200).astype(jnp.uint8)),
    "jnp.linalg.matrix_power": lambda x: jnp.linalg.matrix_power(matrix(x), -2),
    "nn.glu": lambda x: jax.nn.glu(x[:2]),
    "nn.one_hot": lambda x: jax.nn.one_hot(indices(x), 3),
    "lax.associative_scan": lambda x: lax.associative_scan(jnp.multiply, x),
    "lax.cond": lambda x: lax.cond(x[0] > 0.5, jnp.sin, jnp.tanh, x),
    "lax.conv_transpose": lambda x: lax.conv_transpose(
        x[None, :, None], x[:2, None, None], (2,), "SAME"
    ),
    "lax.dynamic_slice": lambda x: lax.dynamic_slice(x, indices(x)[:1], (2,)),
    "lax.dynamic_update_slice": lambda x: lax.dynamic_update_slice(x, -x[:2], indices(x)[:1]),
    "lax.pad": lambda x: lax.pad(x, x[0], [(1, -1, 2)]),
    "lax.reduce": lambda x: lax.reduce(x, 1.0, lambda a, b: a * b, (0,)),
    "lax.reshape": lambda x: lax.reshape(matrix(x), (9,), (1, 0)),
    "lax.scan": lambda x: lax.scan(lambda total, y: (jnp.tanh(total + y), total), 0.0, x),
    "lax.scatter_apply": lambda x: x.at[indices(x)[0]].apply(jnp.sin),
    "lax.switch": lambda x: lax.switch(indices(x)[0], [jnp.sin, jnp.cos, jnp.exp], x),
    "lax.linalg.tridiagonal_solve": lambda x: lax.linalg.tridiagonal_solve(
        x.at[0].set(0), x + 2, x.at[-1].set(0), matrix(x)
    ),
    "random.multivariate_normal": lambda x: jax.random.multivariate_normal(key(x), x, matrix(x)),
    "random.randint": lambda x: jax.random.randint(key(x), (2,), -5, indices(x)[0]),
    "scipy.linalg.cho_solve": lambda x: jax.scipy.linalg.cho_solve((matrix(x), True), x),
    "scipy.linalg.lu_solve": lambda x: jax.scipy.linalg.lu_solve(
        jax.scipy.linalg.lu_factor(matrix(x)), x
    ),
    "lax.reduce_window": pools,
    "lax.conv": convolution(lax.conv, (1,), "SAME"),
    "lax.conv_general_dilated": lambda x: lax.conv_general_dilated(
        matrix(x)[None], matrix(x)[:, None, :2], (1,), "SAME", feature_group_count=3
    ),
    **{f"lax.scatter{how}": scatter(getattr(lax, f"scatter{how}"))
       for how in ("", "_add", "_sub", "_mul", "_min", "_max")},
}  # fmt: skip
# With how many of their functions compile at least, so that the walk cannot quietly find none.
MODULES = {
    "jnp": (jnp, 290),
    "jnp.linalg": (jnp.linalg, 20),
    "nn": (jax.nn, 30),
    "lax": (lax, 120),
    "lax.linalg": (lax.linalg, 4),
    "random": (jax.random, 25),
    "scipy.linalg": (jax.scipy.linalg, 15),
}
X = np.float32([[0.3, 0.8, 0.55], [0.9, 0.15, 0.4]])


def public_functions(module):
    with warnings.catch_warnings(action="ignore"):
        members = inspect.getmembers(MODULES[module][0], callable)
    functions = ((name, f) for name, f in members if not isinstance(f, type))
    return [(f"{module}.{name}", f) for name, f in functions if name[0].islower()]


def with_arguments(f):
    """`f` as a function of one vector, or None if it makes no arrays of any of `ARGUMENTS`."""
    for arguments in ARGUMENTS:

        def call(x, arguments=arguments):
            return f(*arguments(x))

        with contextlib.suppress(Exception), warnings.catch_warnings(action="error"):
            if jax.tree.leaves(jax.eval_shape(call, X[0])):
                return call
    return None


def gradient(f):
    def total(x):
        results = map(jnp.asarray, jax.tree.leaves(f(x)))
        return sum(((y * y).sum() for y in results if y.dtype == jnp.float32), 0.0)

    return jax.grad(total)


def compiles(f):
    """False if JAX cannot trace it, as with some gradients, or if it needs something unlisted."""
    try:
        closed = jax.make_jaxpr(f)(X[0])
    except NotImplementedError:
        return False
    try:
        with np.errstate(all="ignore"):
            lower(closed)
    except jaxes.FuseError as error:
        if set(re.findall(r"\w+", str(error))).isdisjoint(UNLISTED.split()):
            raise
        return False
    return True


@pytest.mark.parametrize("module", MODULES)
def test_functions_and_gradients_agree_with_vmap(module):
    calls = {name: CALLS.get(name) or with_arguments(f) for name, f in public_functions(module)}
    calls = {name: f for name, f in calls.items() if f and compiles(f)}
    assert len(calls) >= MODULES[module][1]
    calls |= {f"grad {name}": gradient(f) for name, f in calls.items() if compiles(gradient(f))}
    for batch in itertools.batched(calls, 60):

        def together(x, batch=batch):
            return {name: calls[name](x) for name in batch}

        assert_fuses(together, X, rtol=1e-4, atol=1e-5)
