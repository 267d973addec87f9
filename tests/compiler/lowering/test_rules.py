"""Each lowering rule against XLA. The last test checks that no rule is left out."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name

import jaxes
from jaxes.compiler.lowering import RULES, lower
from jaxes.rollouts.memory import equations
from tests.compiler.compare import (
    assert_fuses,
    assert_same,
    edge_pairs,
    edge_values,
    integers,
    normal,
)


class Case(NamedTuple):
    f: Any
    args: tuple
    rtol: float = 2e-6
    atol: float = 0.0


def named(names, *args):
    return {name: getattr(lax, name)(*args) for name in names.split()}


ORDER = "eq ne lt le gt ge min max"
TRANSCENDENTAL = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erf_inv erfc exp exp2 expm1 log log1p "
    "logistic sin sinh tan tanh"
)


def float_arithmetic(a, b):
    return (
        named(f"add sub mul rem nextafter {ORDER}", a, b),
        named("abs neg sign floor ceil sqrt rsqrt square is_finite round", a),
        lax.div(a, b),
        (1 / lax.max(a, b), 1 / lax.min(a, b), 1 / lax.max(-a, 0.0)),
        jnp.round(a),
        lax.clamp(-1.0, a, b),
        [lax.integer_pow(a, n) for n in (-2, 0, 1, 3)],
        [p.bind(a, b) for p in (lax.lt_to_p, lax.le_to_p, lax.eq_to_p)],
        lax.bitcast_convert_type(a, jnp.int32),
    )


def integer_arithmetic(a, b):
    shifts = "shift_left shift_right_logical shift_right_arithmetic"
    return (
        named(f"add sub mul div rem bitwise_and bitwise_or bitwise_xor {shifts} {ORDER}", a, b),
        named("neg sign bitwise_not population_count clz", a),
        jnp.abs(a),
        a // b,
        a % b,
        a**3,
    )


def boolean_logic(a, b):
    return named(f"bitwise_and bitwise_or bitwise_xor {ORDER}", a, b), ~a, a + b, a * b


def conversions(x):
    types = [bool, jnp.int8, jnp.uint8, jnp.int16, jnp.int32, jnp.uint32, jnp.float32]
    return [x.astype(dtype) for dtype in types]


def moves(x):
    return (
        lax.broadcast_in_dim(x, (2, 3, 5, 4), (0, 1, 3)),
        lax.reshape(x, (6, 4), (2, 0, 1)),
        x[:1].squeeze(0),
        x.transpose(1, 2, 0),
        lax.rev(x, (0, 2)),
        jnp.tile(x, (2, 1, 2)),
        lax.slice(x, (0, 1, 0), (2, 3, 4), (1, 1, 3)),
        jnp.split(x, [1, 1, 3], axis=2),
        jnp.unstack(x, axis=1),
        jnp.concatenate([x, x[:, :1]], 1),
        jnp.stack([x, -x], 2),
        lax.pad(x, x[0, 0, 0], [(1, 0, 0), (-1, 2, 1), (0, -2, 2)]),
        x + lax.broadcasted_iota(jnp.float32, x.shape, 1),
        lax.empty((2,), jnp.float32).at[:].set(x[0, 0, :2])
        + jnp.empty(2).at[0].set(1).at[1].set(2),
        jnp.array(lax.stop_gradient(x), copy=True),
        checkpoint_name(jax.device_put(lax.optimization_barrier(x)), "x"),
        x[:0],
        lax.with_sharding_constraint(x, jax.sharding.SingleDeviceSharding(jax.devices()[0])),
    )


def reads(x, i, j):
    wide = jnp.concatenate([x.ravel(), x.ravel() * 2])
    return (
        lax.dynamic_slice(x, (i[0], j[0]), (2, 3)),
        lax.dynamic_slice(x, (1, 9), (2, 3)),
        lax.dynamic_slice(wide, (i[0] * 7,), (4,)),
        x[i, j],
        x[i],
        x[:, j[0]],
        [x.at[i, j].get(mode=mode) for mode in ("clip", "fill")],
        wide.at[i * 11].get(mode="fill", fill_value=-5),
        jnp.take_along_axis(x, j[:, None].repeat(4, 0)[:4], axis=1),
        jnp.arange(50.0)[i * j],
        (wide > 0)[i * j],
        x[i.astype(jnp.uint8)],
        jax.vmap(lambda row, k: row[k])(x[:3], j),
    )


def writes(x, i, j):
    place, value = x.at[i, j], x[0, :3]
    return (
        lax.dynamic_update_slice(x, x[:2, :2] * 3, (i[0], j[0])),
        x.at[i[0], j[0]].set(9.0),
        x.at[i[0]].set(x[1] + 1),
        x.at[i[0], 1:4].set(value, mode="clip"),
        [getattr(place, how)(value) for how in ("add", "subtract", "multiply", "min", "max")],
        x.at[jnp.array([0, 0, 7])].add(x[:3]),
        jax.vmap(lambda row, k: row.at[k].add(1.0))(x[:3], j),
    )


def many_writes(x, i):
    """Enough of them to go through memory."""
    place, values = x.at[i, i[::-1] % 3], x[:, 0]
    return (
        [getattr(place, how)(values) for how in ("add", "subtract", "multiply", "min", "max")],
        x.at[(jnp.arange(60) + i[0]) % 70].set(x * 2),
        (x > 1).at[i].max(x > 0),
        x.at[i].add(1.0, mode="clip"),
        lax.dynamic_update_slice(x, x[:30] * 2, (i[0], 0)),
    )


def reductions(x):
    whole = jnp.nan_to_num(x, posinf=9, neginf=-9).astype(jnp.int32)
    return (
        [f(x, axes) for f in (jnp.sum, jnp.prod, jnp.max, jnp.min) for axes in (0, (0, 1))],
        [f(whole, (1,)) for f in (lax.reduce_and, lax.reduce_or, lax.reduce_xor)],
        [(x > 0).all(0), (x > 0).any(), x[:0].sum(0), x[:0].max(0, initial=-1)],
        [
            f(y, axis)
            for f in (jnp.argmax, jnp.argmin)
            for y in (x, whole, x > 0)
            for axis in (0, 1)
        ],
        [f(x, 1, reverse=back) for f in (lax.cumsum, lax.cumprod) for back in (False, True)],
        [lax.cummax(whole, 0), lax.cummin(whole, 1)],
    )


def large(a, b):
    """Arrays that become loops over memory."""
    distances = ((a[:, None] - b[None]) ** 2).sum(axis=-1)
    near = (distances < 1) & (jnp.arange(70) > 2)
    flat = distances.ravel() * 2
    return distances.argmin(0), near.any(1), jnp.where(near, distances, -1).max(0), flat[::97]


def with_ties_and_nans(*shape):
    values = np.array([0, 1, 1, -2, 3, 0.5, -0.0, 2, -1, np.nan], np.float32)
    return values[integers(0, len(values), *shape)]


def ordering(x):
    return (
        jnp.sort(x, 1),
        jnp.argsort(x, 0),
        jnp.argsort(x.ravel()),
        lax.sort((x[0], x[1], x[2]), num_keys=2),
        lax.top_k(x, 3),
        jnp.searchsorted(jnp.arange(-2.0, 3.0), x[0]),
    )


def products(a, b):
    return (
        a[0] @ b,
        b.T @ a[0],
        a @ b,
        a[:2, :3] @ b[:3, :2],
        jnp.einsum("bij,bkj->bik", a.reshape(2, 9, 5), b[:, :7].reshape(2, 21, 5)[:, :9]),
        (a > 0).astype(jnp.int32) @ (b * 9).astype(jnp.int32),
        a @ np.eye(30, dtype=np.float32),
        a[:, :0] @ b[:0],
        lax.dot(
            (a * 9).astype(jnp.int8), (b * 9).astype(jnp.int8), preferred_element_type=jnp.int32
        ),
    )


def sliding_windows(image, kernel):
    def convolve(x, w, strides=(1, 1), padding="VALID", layout=("NHWC", "HWIO", "NHWC"), **more):
        return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layout, **more)

    def pool(start, combine, padding, **more):
        return lax.reduce_window(image, start, combine, (1, 2, 3, 1), (1, 2, 1, 1), padding, **more)

    channels_first = image.transpose(3, 0, 2, 1), kernel.transpose(3, 2, 0, 1)
    return (
        convolve(image, kernel),
        convolve(image, kernel, (2, 3), "SAME"),
        convolve(image, kernel, padding=((2, -1), (0, 1)), lhs_dilation=(2, 1)),
        convolve(image, kernel, rhs_dilation=(1, 3)),
        convolve(image, kernel[:, :, :2], feature_group_count=2),
        convolve(*channels_first, layout=("CNWH", "OIHW", "WCNH")),
        convolve((image * 9).astype(jnp.int32), (kernel * 9).astype(jnp.int32)),
        jnp.convolve(image[0, 0, :, 0], kernel[:, 0, 0, 0]),
        pool(0.0, lax.add, "SAME", window_dilation=(1, 1, 2, 1)),
        pool(-jnp.inf, lax.max, "SAME"),
        pool(jnp.inf, lax.min, "VALID", base_dilation=(1, 2, 1, 1)),
    )


def linear_algebra(a, b):
    definite, triangle = a @ a.T + 4 * jnp.eye(4), a + 6 * jnp.eye(4)
    flags = ("left_side", "lower", "transpose_a", "unit_diagonal")
    return (
        jnp.linalg.cholesky(definite),
        jnp.linalg.cholesky(-definite),
        jax.scipy.linalg.solve(definite, b, assume_a="pos"),
        jnp.linalg.solve(a + jnp.eye(4)[::-1] * 6, b),
        lax.linalg.lu(a),
        lax.linalg.lu(a[:3]),
        [
            lax.linalg.triangular_solve(triangle, b, **dict(zip(flags, choice, strict=True)))
            for choice in itertools.product([False, True], repeat=4)
        ],
    )


def random_bits(seed):
    key = jax.random.key(seed)
    keys = jax.random.split(jax.random.fold_in(key, seed * 3), 3)
    return (
        keys,
        keys[seed % 3],
        jax.random.split(jax.random.PRNGKey(seed)),
        [
            jax.random.bits(jax.random.clone(key), (3, 2), dtype)
            for dtype in (jnp.uint8, jnp.uint32)
        ],
        jax.random.bits(key, (40,)),
        jax.vmap(jax.random.bits)(keys),
        jax.random.randint(key, (2,), -3, 1000),
        jax.random.bernoulli(key, 0.3, (2,)),
        jax.random.permutation(key, 5),
        lax.bitcast_convert_type(jax.random.uniform(key, (2,)), jnp.int32),
        jax.random.normal(key, (3,)),
    )


@jax.custom_vjp
def with_custom_gradient(x):
    return x * 3


with_custom_gradient.defvjp(lambda x: (x * 3, None), lambda _, g: (g,))


def calls(x):
    return (
        jax.jit(jnp.cross)(x, x[::-1]),
        jax.checkpoint(lambda y: y * y)(x),
        jax.nn.relu(x),
        with_custom_gradient(x),
        jax.custom_batching.sequential_vmap(lambda y: y + 1)(x),
        jax.grad(lambda y: (y * y * y[0]).sum())(x),
        lax.platform_dependent(x, tpu=lambda y: y - 1, default=lambda y: y + 1),
    )


def scans(x):
    def step(carry, row):
        inner = lax.fori_loop(0, 3, lambda i, v: v * 0.5 + row[i], carry["sum"])
        following = {"sum": inner, "steady": carry["steady"], "last": jnp.sin(inner) + carry["sum"]}
        return following, (inner * row, row[:0], inner > 0)

    start = {"sum": x[0, 0], "steady": x[1], "last": 0.0}
    return (
        [lax.scan(step, start, x[:n], reverse=back) for n in (0, 1, 5) for back in (False, True)],
        lax.scan(lambda c, _: ((c[1], c[0] + c[1], c[0]), None), tuple(x[0]), length=6)[0],
        lax.scan(lambda c, _: (c + 1, c), 0, length=4),
    )


def collatz(n):
    def step(c):
        return lax.cond(c[0] % 2 == 0, lambda v: v // 2, lambda v: 3 * v + 1, c[0]), c[1] + 1

    return lax.while_loop(lambda c: c[0] > 1, step, (n, 0))[1]


def loops(n):
    return (
        collatz(n),
        jax.vmap(collatz)(n + jnp.arange(3)),
        lax.fori_loop(0, n % 4, lambda i, total: total + collatz(n + i), 0),
        lax.scan(lambda c, i: (c + collatz(n + i), c), 0, jnp.arange(3)),
    )


def branches(x, i):
    def costly(v):
        return jnp.tanh(jnp.exp(v)) + collatz(jnp.abs(i) + 1)

    def nested(v):
        return lax.cond(v[1] > 0, costly, lambda u: -u, v)

    return (
        lax.cond(x[0] > 0, costly, lambda v: v, x),
        lax.cond(x[0] > 9, costly, jnp.sin, x),
        lax.switch(i, [nested, lambda v: v * 2, costly], x),
        lax.cond(True, costly, nested, x),
        jax.grad(lambda v: lax.cond(v > 0, jnp.sin, lambda u: u * u * u, v))(x[0]),
        lax.select_n(jnp.clip(i, 0, 2), x[0], x[1], x[2]),
        jnp.exp(x),  # also computed inside a branch, which must not be mistaken for it
    )


def derivatives(x):
    """Primitives that come from differentiation, and rare ones."""

    def pooled(y):
        return lax.reduce_window(y, -jnp.inf, lax.max, (2, 2), (1, 2), "SAME")

    return (
        jax.grad(lambda y: (jnp.tanh(y) + pooled(y).sum()).sum())(x),
        jax.jvp(pooled, (x,), (x[::-1],)),
        lax.reduce_window(x, 1.0, lambda a, b: a * b, (2, 2), (1, 1), "VALID"),
        lax.reduce(x, 1.0, lambda a, b: a * b, (0,)),
        lax.cumlogsumexp(x, 1, reverse=True),
        jnp.log2(jnp.abs(x)),
        lax.mulhi((x * 1e8).astype(jnp.int32), (x[::-1] * 1e8).astype(jnp.int32)),
        lax.linalg.lu_pivots_to_permutation(lax.linalg.lu(x)[1], 4),
        lax.linalg.tridiagonal_solve(x[0].at[0].set(0), x[1] + 9, x[2].at[-1].set(0), x),
    )


INDICES = (normal(60, 4, 5), integers(-7, 8, 60, 3), integers(-7, 8, 60, 3, seed=1))
CASES = {
    "float arithmetic": Case(float_arithmetic, tuple(edge_pairs("float32"))),
    "transcendental": Case(
        lambda x: named(TRANSCENDENTAL, x), (edge_values("float32"),), 5e-6, 1e-37
    ),
    "two-argument": Case(
        lambda a, b: named("pow atan2", a, b), tuple(edge_pairs("float32")), atol=1e-37
    ),
    "wide": Case(
        lambda x: (jnp.tanh(x), jnp.arctan2(x, x[0]), jnp.cos(x * 1e5)), (normal(9, 40),), atol=1e-6
    ),
    **{
        t: Case(integer_arithmetic, tuple(edge_pairs(t)))
        for t in ("int32", "uint32", "int8", "uint16")
    },
    "bool": Case(boolean_logic, tuple(edge_pairs(bool))),
    **{
        f"from {t}": Case(conversions, (edge_values(t),))
        for t in ("float32", "int32", "uint32", "bool")
    },
    "moves": Case(moves, (normal(5, 2, 3, 4),)),
    "reads": Case(reads, INDICES),
    "writes": Case(writes, INDICES, atol=1e-6),
    "many writes": Case(many_writes, (normal(20, 60, 3), integers(-70, 70, 20, 60)), atol=1e-6),
    "large": Case(large, (normal(18, 80, 2), normal(18, 70, 2, seed=1))),
    "reductions": Case(reductions, (with_ties_and_nans(50, 3, 5),)),
    "ordering": Case(ordering, (with_ties_and_nans(50, 3, 7),)),
    "products": Case(products, (normal(19, 3, 30), normal(19, 30, 37, seed=1)), atol=1e-5),
    "sliding windows": Case(
        sliding_windows, (normal(19, 2, 5, 6, 4), normal(19, 3, 2, 4, 6, seed=1)), atol=1e-5
    ),
    "linear algebra": Case(linear_algebra, (normal(9, 4, 4), normal(9, 4, 4, seed=1)), 1e-4, 1e-5),
    "random": Case(random_bits, (integers(-(2**31), 2**31, 40),), 1e-5),
    "derivatives": Case(derivatives, (normal(9, 4, 4),), 1e-5, 1e-5),
    "calls": Case(calls, (normal(7, 3),), atol=1e-6),
    "scans": Case(scans, (normal(21, 5, 3),), atol=2e-6),
    "loops": Case(loops, (integers(0, 300, 70),)),
    "branches": Case(branches, (normal(70, 3), integers(-2, 5, 70)), atol=1e-6),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_vmap(name):
    f, args, rtol, atol = CASES[name]
    assert_fuses(f, *args, rtol=rtol, atol=atol)


@pytest.mark.parametrize("name", ["int32", "uint32", "bool", "from float32", "reads", "random"])
def test_constant_folding_agrees_with_vmap(name):
    f, args, rtol, atol = CASES[name]
    rows = np.linspace(0, len(args[0]) - 1, 4).astype(int)
    expected = jax.jit(jax.vmap(f))(*(arg[rows] for arg in args))

    def on_constants(_):
        return [f(*(lax.optimization_barrier(arg[row]) for arg in args)) for row in rows]

    folded = jax.tree.map(lambda *xs: jnp.concatenate(xs), *jaxes.fuse(on_constants)(np.zeros(1)))
    assert_same(folded, expected, rtol, atol)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_64_bit_integers(dtype):
    with jax.enable_x64():
        assert_fuses(integer_arithmetic, *edge_pairs(dtype))


def test_float64():
    def f(a, b, seed):
        sample = jax.random.normal(jax.random.key(seed), (2,))
        return named(TRANSCENDENTAL, a), named("pow atan2 rem", a, b), a.astype(jnp.int64), sample

    with jax.enable_x64():
        a, b = edge_pairs("float64")
        assert_fuses(f, a, b, np.arange(len(a)), rtol=1e-12, atol=1e-300)


def test_threefry_without_partitioning():
    with jax.threefry_partitionable(False):
        assert_fuses(random_bits, integers(0, 99, 5), rtol=1e-5)


@pytest.mark.parametrize(
    "f",
    [
        jnp.log,
        jnp.sqrt,
        jnp.arcsin,
        jnp.arctanh,
        lambda x: x**0.3,
        lambda x: (x + 1) / (x + 1) * -2,
    ],
)
def test_top_k_ranks_a_nan_by_the_sign_that_xla_gives_it(f):
    x = np.float32([[0.5, -1, 0.3, -2], [np.nan, 0.2, -np.nan, 0.7]])
    assert_fuses(lambda x: lax.top_k(f(x), 3)[1], x)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8])
def test_top_k_of_a_long_row_keeps_the_order_of_equals(dtype):
    values = edge_values(dtype)
    x = values[integers(0, len(values), 20, 2, 40)]
    x[0], x[1] = np.nanmin(values), np.nanmax(values)
    assert_fuses(lambda x: lax.top_k(x, 30), x)


def test_a_large_matrix_is_factorised_in_panels():
    a = normal(9, 27, 27)
    definite = a @ a.swapaxes(1, 2) + 9 * np.eye(27, dtype=np.float32)
    definite[0, 20, 20] = -1
    assert_fuses(jnp.linalg.cholesky, definite, atol=1e-5)


def test_an_unknown_parameter_is_refused():
    closed = jax.make_jaxpr(lambda x: lax.sin(x))(1.0)
    closed.eqns[0].params["in_degrees"] = True
    with pytest.raises(jaxes.FuseError, match="sin: its parameter in_degrees is unknown"):
        lower(closed)


def test_every_rule_has_a_case():
    traced = (jax.make_jaxpr(case.f)(*(arg[0] for arg in case.args)) for case in CASES.values())
    covered = {eqn.primitive.name for closed in traced for eqn in equations(closed.jaxpr)}
    inside_random_bits, under_shard_map = {"threefry2x32", "iota_2x32_shape"}, {"pvary"}
    assert set(RULES) - covered == inside_random_bits | under_shard_map
