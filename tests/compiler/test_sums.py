"""`summed`, against the same sum in float64."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxes
from jaxes.compiler import summed
from jaxes.compiler.targets import cpu
from jaxes.compiler.targets.toolchain import Machine, host
from tests.compiler.compare import assert_fuses, normal
from tests.emitters import usual_jit

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU sums in kernels")


class Tangled(nn.Module):
    """A layer used twice, one over several rows, one unused, and weights outside any layer."""

    @nn.compact
    def __call__(self, x):
        shared = nn.Dense(20)
        nn.Dense(3)(x)
        rows = nn.LayerNorm()(nn.Dense(20)(x.reshape(3, -1)))
        x = shared(nn.gelu(shared(rows.mean(axis=0)))) * self.param(
            "gain", nn.initializers.ones, ()
        )
        return jnp.einsum("i,jik->kj", x, self.param("last", nn.initializers.normal(1), (2, 20, 3)))


class Strided(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.tanh(nn.Conv(5, (3, 2), strides=(2, 1), padding="SAME")(x))
        x = nn.tanh(nn.Conv(4, (2, 2), kernel_dilation=2, padding="VALID")(x))
        return nn.Conv(2, (1, 2), feature_group_count=2)(x)


NETWORKS = {
    "mlp": (jaxes.MLP((37, 64), "silu", 3), (5,)),
    "conv": (jaxes.Conv((9,), "relu", 2, channels=(7,)), (6, 5, 3)),
    "tangled": (Tangled(), (21,)),
    "strided": (Strided(), (7, 6, 2)),
}


def gradient_of(network):
    def loss(weights, x):
        error = ((network.apply(weights, x) - 1) ** 2).sum()
        return error, error

    return jax.grad(loss, has_aux=True)


def in_a_kernel(f):
    return jax.jit(lambda weights, xs: summed(lambda x: f(weights, x), xs))


def assert_sums(network, shape, count):
    f, xs = gradient_of(network), normal(count, *shape)
    weights = jax.jit(network.init)(jax.random.key(0), xs[0])
    actual = in_a_kernel(f)(weights, xs)
    with jax.enable_x64():
        doubles = jax.tree.map(lambda x: np.asarray(x, np.float64), (weights, xs))
        each = jax.device_get(usual_jit(jax.vmap(f, (None, 0)))(*doubles))
    for ours, terms in zip(jax.tree.leaves(actual), jax.tree.leaves(each), strict=True):
        assert (ours.shape, ours.dtype) == (terms.shape[1:], np.float32)
        rounding = 2e-6 * abs(terms).sum(axis=0).max()
        np.testing.assert_allclose(ours, terms.sum(axis=0), rtol=0, atol=rounding)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_gradient_has_the_accuracy_of_float32(name):
    assert_sums(*NETWORKS[name], count=1100 if name == "mlp" else 64)


@settings(max_examples=6)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 5), st.integers(1, 100))
def test_products_of_any_size_are_exact_in_whole_numbers(m, n, k, count):
    a, b = (np.round(3 * normal(count, size, k, seed=size)) for size in (m, n))
    total = jax.jit(lambda *ab: summed(lambda ab: ab[0] @ ab[1].T, ab))(a, b)
    np.testing.assert_array_equal(total, np.einsum("smk,snk->mn", a, b))


@pytest.mark.skipif("+avx2" not in host().features, reason="runs code for other x86 processors")
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_each_width_of_vector_gives_the_same_sums(monkeypatch, lanes):
    # LLVM splits a vector that is wider than the processor's.
    monkeypatch.setattr(cpu, "vector_lanes", lambda machine: lanes)
    if lanes == 4:
        monkeypatch.setattr(cpu, "host", lambda: Machine(host().triple, "x86-64", ""))
    assert_sums(jaxes.MLP((35,), "tanh", 2), (40,), count=70)


def test_the_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(cpu, "_LEAST_WORK_PER_THREAD", 1)
    xs, totals = normal(4096, 20), []
    for cores in (1, 5):
        monkeypatch.setattr(cpu, "usable_cores", lambda cores=cores: cores)
        run = jax.jit(lambda xs: summed(lambda x: jnp.einsum("i,j->ij", x, x), xs))
        totals += [np.asarray(run(xs)) for _ in range(5)]
    assert all(np.array_equal(total, totals[0]) for total in totals)


def test_a_vmap_gives_each_its_own_sum():
    f = in_a_kernel(lambda w, x: (w * x).sum())
    weights, xs = np.round(normal(3, 20)), np.round(normal(3, 21, 20))
    np.testing.assert_array_equal(jax.vmap(f)(weights, xs), np.einsum("vi,vsi->v", weights, xs))


def test_one_nan_reaches_only_its_own_sums():
    xs = np.ones((50, 20), np.float32)
    xs[49, 19] = np.nan
    total = jax.jit(lambda xs: summed(lambda x: jnp.einsum("i,j->ij", x, x[:18]), xs))(xs)
    np.testing.assert_array_equal(total, np.outer([50] * 19 + [np.nan], np.ones(18)))


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: x.argmax(), "only float32"),
        (lambda x: jnp.outer(x, x), "not one of matrix"),
        (lambda x: jnp.tile(x, (200, 1)).T @ jnp.ones((200, 99)), "to multiply"),
    ],
)
def test_what_it_cannot_sum_is_refused(f, cause):
    with pytest.raises(jaxes.FuseError, match=cause):
        summed(f, normal(4, 70))


def test_much_work_in_few_parts_is_left_to_xla_on_many_cores(monkeypatch):
    monkeypatch.setattr(cpu, "usable_cores", lambda: 64)
    f = lambda xs: summed(lambda x: jnp.einsum("i,j->ij", x, x), xs)
    assert jax.eval_shape(f, normal(256, 20)).shape == (20, 20)
    with pytest.raises(jaxes.FuseError, match="too few parts"):
        jax.eval_shape(f, normal(256, 1000))


def test_a_loop_that_waits_may_first_be_read_inside_a_branch():
    def f(x, scale, flag):
        large = jnp.broadcast_to(x, (100, 50)) * (scale * jnp.ones((100, 50)) + 1)
        inside = jax.lax.cond(flag, lambda: jnp.tan(scale + 1) + large[3].sum(), lambda: scale)
        return inside, large[7]

    assert_fuses(f, normal(20, 50), normal(20) / 9, normal(20) > 0, atol=1e-4)
