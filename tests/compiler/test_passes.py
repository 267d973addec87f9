import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxes.compiler.lowering import lower
from jaxes.compiler.passes import depth_first, optimise, varying_nodes
from tests.compiler.compare import assert_fuses, edge_pairs, normal


def live_nodes(f, *args):
    return optimise(lower(jax.make_jaxpr(f)(*args))[0])[1]


def depths(live, op):
    return [node.scope.depth for node in live.nodes if node.op == op]


def repeated(step, start):
    return lax.scan(lambda carry, _: (step(*carry), None), start, length=5)[0]


def test_equal_work_is_shared_and_invariant_work_is_hoisted():
    def f(x):
        return repeated(lambda c: (c * jnp.sqrt(x) + jnp.sqrt(x),), (x,))

    assert depths(live_nodes(f, 1.0), "sqrt") == [0]


def test_a_field_that_nothing_reads_is_dropped():
    def f(x):
        return repeated(lambda a, b: (a * a, jnp.sqrt(a + b)), (x, x))[0]

    assert depths(live_nodes(f, 1.0), "sqrt") == []


def test_a_carry_that_stays_constant_is_folded():
    def f(x):
        return repeated(lambda a, mass: (a / jnp.sqrt(mass), mass * 1), (x, 4.0))[0]

    assert depths(live_nodes(f, 1.0), "sqrt") == []
    assert_fuses(f, normal(5))


def test_what_only_the_last_iteration_needs_is_computed_after_the_loop():
    def f(x):
        return repeated(lambda a, _: (a + 1, jnp.sqrt(a * a + 3)), (x, x))

    assert depths(live_nodes(f, 1.0), "sqrt") == [0]
    assert_fuses(f, normal(5))


def newton(x, matrix, returned):
    """Steps towards a fixed point, each along a direction that the step before has prepared."""

    def step(now):
        count, x, direction = now
        x = x + direction
        return count + 1, x, (jnp.tanh(matrix @ x) - x) / jnp.sqrt(2 + x @ x)

    last = lax.while_loop(lambda now: (now[0] < 6) & (now[1] @ now[1] > 2), step, (0, x, -x / 2))
    return last[:returned]


@pytest.mark.parametrize(("returned", "depth"), [(2, 2), (3, 1)])
def test_what_only_the_next_iteration_needs_is_in_a_branch(returned, depth):
    f, args = lambda *args: newton(*args, returned), (normal(40, 16), normal(40, 16, 16) / 4)
    assert depths(live_nodes(f, *(x[0] for x in args)), "sqrt") == [depth]
    assert len(set(jax.vmap(f)(*args)[0].tolist())) > 3
    assert_fuses(f, *args, atol=1e-5)


def test_a_costly_branch_is_not_hoisted():
    def f(x, flag):
        return lax.cond(flag, lambda: jnp.sqrt(jnp.arcsinh(jnp.tan(x))), lambda: x)

    assert min(depths(live_nodes(f, 1.0, True), "sqrt")) == 1


def test_shared_arguments_stay_scalar():
    live = live_nodes(lambda x, shared: x * jnp.sqrt(shared), 1.0, 1.0)
    assert {node.op for node in varying_nodes(live, [True, False])} == {"argument", "load", "mul"}


def test_depth_first_finishes_one_result_before_the_next():
    live = live_nodes(lambda x: jnp.floor(jnp.sqrt(x)), normal(3))
    steps = live.order[live.top]
    ordered = list(depth_first(steps))
    assert [node.op for node in steps[-6:]] == ["sqrt"] * 3 + ["floor"] * 3
    assert [node.op for node in ordered] == ["argument"] + ["load", "sqrt", "floor"] * 3
    assert set(ordered) == set(steps)


@pytest.mark.parametrize(
    ("f", "gone"),
    [
        (lambda x, y: (y < 0) * 1.0 + (0 - x) * y, "add"),
        (lambda x, y: y + (0 - x), "add"),
        (lambda x, y: y - (0 - x), "sub"),
        (lambda x, y: abs(0 - x), "sub"),
        (lambda x, y: (0 - x) == 0, "sub"),
        (lambda x, y: (x == 0) | (abs(x) <= 0.5), "eq"),
        (lambda x, y: (x < y) * 1.0, "convert"),
    ],
)
def test_an_identity_removes_work_and_keeps_the_result(f, gone):
    assert depths(live_nodes(f, 1.0, 1.0), gone) == []
    assert_fuses(f, *edge_pairs("float32"), atol=1e-7)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: 1 / (0 - x),
        lambda x, y: jnp.signbit((0 - x) * y) & (x == 0) & jnp.isfinite(y),
        lambda x, y: 2 * (x * y),
        lambda x, y: (x == 0) | (abs(y) <= 0.5),
        lambda x, y: (x == 1) | (abs(x) <= 0.5),
        lambda x, y: (x == 0) | (abs(x) <= -0.5),
    ],
)
def test_a_near_miss_of_an_identity_keeps_its_result(f):
    assert_fuses(f, *edge_pairs("float32"))


def test_reading_a_table_of_equal_values_gives_a_constant():
    table = np.float32([[2, row] for row in range(20)])

    def f(i):
        return tuple(jnp.asarray(table)[i])

    (same,), (differing,) = lower(jax.make_jaxpr(f)(0))[0].outputs
    assert (same.op, same.attr, differing.op) == ("const", 2, "load")
    assert_fuses(f, np.arange(-25, 25))
