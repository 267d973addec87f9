"""A product with a constant zero is NaN where its other factor is not finite, as under vmap."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxes
from jaxes.compiler.lowering import lower
from jaxes.compiler.passes import optimise
from tests.compiler.compare import assert_fuses, normal

SIZE = 120
RING = np.arange(SIZE)


def with_non_finite(x, share, seed=0):
    rng = np.random.default_rng(seed)
    special = rng.choice(np.float32([np.nan, np.inf, -np.inf]), x.shape)
    return np.where(rng.random(x.shape) < share, special, x)


def test_known_answers():
    x = np.float32([1, 0, -1, np.inf, np.nan, 1e30])
    plain, logarithm, square = jaxes.fuse(lambda x: (x * 0, 0 * jnp.log(x), 1 + 0 * x**2))(x)
    np.testing.assert_array_equal(plain, [0, 0, 0, np.nan, np.nan, 0])
    np.testing.assert_array_equal(logarithm, [0, np.nan, np.nan, np.nan, np.nan, 0])
    np.testing.assert_array_equal(square, [1, 1, 1, np.nan, np.nan, np.nan])


def test_every_way_of_multiplying_by_zero_agrees_with_vmap():
    def f(x, y):
        def step(carry, _):
            total, weight = carry
            return (total + weight * jnp.log(x[0]), weight), None

        return (
            np.eye(3, dtype=np.float32) @ x,
            jnp.diag(x) @ y,
            jnp.cross(x, jnp.array([0.0, 0.0, 1.0])),
            jnp.tile(x, 10) @ np.eye(30, dtype=np.float32),
            jnp.convolve(x, jnp.array([0.0, 1.0, 0.0]), "same"),
            jnp.convolve(x, y),
            lax.scan(step, (0.0, 0.0), length=3)[0][0],
            jnp.tanh(x + 0 * x),
            jnp.where(y > 0, 0 * x, 1),
            (1 + 0 * x > 0).astype(int),
            jnp.zeros(3).at[jnp.array([0, 2])].multiply(x[:2]),
            jnp.cumprod(x.at[0].set(0)),
            jnp.linalg.cholesky(jnp.diag(jnp.abs(x[:2]) + 1)),
        )

    x, y = (with_non_finite(normal(200, 3, seed=seed), 0.2, seed) for seed in (0, 1))
    assert_fuses(f, x, y, atol=1e-5)


def test_a_false_flag_hides_nan_as_it_does_in_xla():
    def f(x, y):
        return (x > 0) * y, y * (x > 0).astype(float), (x[0] > 0) * y, jnp.where(x > 0, 1.0, 0) * y

    assert_fuses(f, normal(50, 3), with_non_finite(normal(50, 3, seed=1), 0.5))


def test_doubling_overflows_where_it_does_under_vmap():
    assert_fuses(lambda a, b: 2 * (a * (b + 1)), np.float32([0, 0.25]), np.float32([3e38, 3e38]))


def simulated(term):
    """A ring of coupled numbers with a zero weight on `term`, and a clock beside it."""

    def simulate(x, extra):
        def step(state, _):
            x, extra, clock = state
            x = 0.5 * x + 0 * x[RING - 1] + 0.25 * x[RING - 2] + term(x, extra)
            return (x, extra - 1, clock + 0.5), None

        x, _, clock = lax.scan(step, (x, extra, 0.0), length=SIZE)[0]
        return x, clock

    return simulate


@np.errstate(all="ignore")  # as under `fuse`
def zero_products_in_loops(f, *args):
    _, live = optimise(lower(jax.make_jaxpr(f)(*args))[0])
    products = (x for x in live.nodes if x.op == "mul" and x.scope.depth)
    return sum(x.args[1].op == "const" and x.args[1].attr == 0 for x in products)


TERMS = {
    "state": lambda x, extra: 0 * extra,
    "logarithm": lambda x, extra: 0 * jnp.log(extra),
    "a division in one iteration": lambda x, extra: 0 * (1 / extra),
    "a guarded division": lambda x, extra: 0 * (x[0] / (extra + 1e-6 * (extra == 0))),
    "a division by a bounded number": lambda x, extra: 0 * (1 / jnp.clip(extra, 0, 1)),
    "a root": lambda x, extra: 0 * jnp.sqrt(jnp.minimum(extra, 5)),
    "a bounded infinity": lambda x, extra: 0 * jnp.tanh(extra),
    "discarded": lambda x, extra: jnp.where(extra > 0, 0 * jnp.log(extra), 0),
}


@pytest.mark.parametrize("name", TERMS)
def test_a_physics_loop_drops_its_zeros_and_still_fails_where_vmap_does(name):
    f = simulated(TERMS[name])
    extra = np.float32([500, 500, 500, 7, 7.5, SIZE - 1, SIZE, np.inf, -np.inf, np.nan])
    x = normal(len(extra), SIZE)
    x[1, 3], x[2, 8] = np.nan, np.inf
    assert zero_products_in_loops(f, x[0], extra[0]) <= 1
    assert_fuses(f, x, extra, atol=1e-6)


def walled(x):
    return jnp.where(x < -5, -5, x)


BEHIND_A_WALL = {
    "a root that is also reported": lambda x, given: (
        walled(x + 0 * jnp.sqrt(given + x**2)),
        jnp.nan_to_num(jnp.sqrt(given + x**2)).sum(),
    ),
    "a root that is guarded elsewhere": lambda x, given: (
        walled(x + jnp.where(given > 0, jnp.sqrt(given + x[0] ** 2), 0).clip(0, 0.1))
        + walled(0.01 * x + 0 * jnp.sqrt(given + x[0] ** 2)),
        x[0],
    ),
    "an infinity that is bounded elsewhere": lambda x, given: (
        walled(x + jnp.tanh(given + x) / 8 + 0 * given),
        x[0],
    ),
    "a cost that overflows": lambda x, given: (walled(x), x[0] + 0 * (x**4).sum()),
}


@pytest.mark.parametrize("name", BEHIND_A_WALL)
def test_a_term_that_is_switched_off_fails_a_users_own_physics(name):
    def f(x, given):
        def step(state, _):
            x, cost = state
            x, more = BEHIND_A_WALL[name](0.5 * x + 0 * x[RING - 1] + 0.25 * x[RING - 2], given)
            return (x, cost + more), None

        x, cost = lax.scan(step, (x, 0.0), length=SIZE)[0]
        return jnp.isfinite(x).all(), jnp.isfinite(cost)

    x, given = np.ones((4, SIZE), np.float32), np.float32([1, 1, -9, np.inf])
    x[1] = 1e12
    assert zero_products_in_loops(f, x[0], given[0]) < SIZE + 2
    assert not np.all(jax.vmap(f)(x, given))
    assert_fuses(f, x, given)


def test_a_physics_loop_watches_what_it_is_given():
    def f(x, given):
        return simulated(lambda x, _: 0 * given[0] + x[5] * (0 * given[1]))(x, 0.0)

    assert_fuses(f, normal(30, SIZE), with_non_finite(normal(30, 2), 0.3), atol=1e-6)


def test_a_physics_loop_in_float64():
    with jax.enable_x64():
        extra = np.float64([1e300, 5, np.inf])
        assert_fuses(simulated(TERMS["logarithm"]), np.ones((3, SIZE)), extra)


def test_independent_numbers_in_one_loop_fail_alone():
    def f(x):
        return lax.scan(lambda x, _: (x - 1 + 0 * jnp.sqrt(x), None), x, length=3)[0]

    assert_fuses(f, 3 + normal(5, SIZE))


def test_a_physics_loop_doubles_products_with_a_common_factor_once():
    f = simulated(lambda x, extra: 2 * (x[:3].sum() * x) / 1024)
    _, live = optimise(lower(jax.make_jaxpr(f)(normal(SIZE), 0.0))[0])
    assert sum(x.op == "mul" and x.args[1].attr == 2 for x in live.nodes) == 1
    assert_fuses(f, normal(5, SIZE), normal(5), atol=1e-6)


def test_sparse_products_are_non_finite_where_dense_ones_are():
    pattern = np.float32(normal(30, 9) > 1)
    pattern[:6] = 1

    def f(a, x):
        sparse = a * pattern
        return sparse.T @ sparse, sparse @ x, (a > 0).astype(int).T @ pattern.astype(int)

    a, x = with_non_finite(normal(40, 30, 9), 0.003), with_non_finite(normal(40, 9, seed=1), 0.05)
    assert_fuses(f, a, x, atol=1e-5)


def test_a_physics_loop_drops_the_zeros_in_its_solver():
    def solved(x, _):
        def iterate(state):
            return state[0] + 1, jnp.where(x > 0, 0.1 * state[1] + 0 * state[1][RING - 3], 0)

        return lax.while_loop(lambda state: state[0] < 2, iterate, (0, x / (2 + x[0] ** 2)))[1] / 4

    f, x = simulated(solved), normal(4, SIZE)
    x[1, 3] = np.nan
    assert zero_products_in_loops(f, x[0], 0.0) == 0
    assert_fuses(f, x, normal(4), atol=1e-6)
