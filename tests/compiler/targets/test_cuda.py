"""What can be checked of the GPU target without a GPU."""

import re
import sys

import jax
import numpy as np
import pytest

import jaxes
from benchmarks import kernels
from jaxes.compiler import api, as_kernel
from jaxes.compiler.targets import cuda, cuda_block, trial
from jaxes.compiler.targets.cuda_driver import Card
from tests.compiler.compare import assert_same, normal
from tests.compiler.lowering.test_rules import CASES
from tests.compiler.targets.emulation import run_alone
from tests.compiler.targets.kernels import kernel_of
from tests.compiler.targets.mock_driver import MockDriver


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(api, "_platform", lambda: "cuda")
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", MockDriver())
    yield
    trial.trial_fault.cache_clear()


@pytest.mark.parametrize("name", CASES)
def test_every_rule_assembles(name):
    kernel, _ = kernel_of(jaxes.fuse(CASES[name].f), *CASES[name].args)
    assert 0 < kernels.count(kernel).registers <= 255


@pytest.mark.parametrize(("name", "threads"), [("CartPole-v1", 1), ("brax:ant", 4)])
def test_a_generation_assembles(name, threads):
    algo = jaxes.es(name, jaxes.MLP(hidden=(16,)), episodes=16, tuned=False)
    counts = kernels.count(kernels.largest_kernel(algo))
    assert counts.threads == threads
    assert counts.shared_bytes <= kernels.H100.shared_bytes


def test_a_kernel_asks_no_more_than_its_card_has():
    def mix(x):
        return jax.lax.fori_loop(0, 30, lambda _, x: jax.numpy.sin(x) + x.mean(), x)

    kernel, _ = kernel_of(jaxes.fuse(jax.vmap(mix)), normal(2, 4, 16))
    roomy = cuda_block.generate(kernel.program, kernel.live, kernels.H100)
    half, none = (
        cuda_block.generate(kernel.program, kernel.live, Card(7, room))
        for room in (roomy.shared_bytes - 1, roomy.shared_bytes // 2 - 1)
    )
    assert [(x.elements, x.workers) for x in (roomy, half, none)] == [(64, 4), (32, 4), (32, 1)]
    assert [re.search(r"sm_\d+", x.ptx)[0] for x in (roomy, half)] == ["sm_80", "sm_75"]


@pytest.mark.parametrize("name", ["reads", "many writes", "scans", "loops", "branches"])
def test_a_threads_code_agrees_with_vmap(name):
    f, args, rtol, atol = CASES[name]
    expected = jax.tree.leaves(jax.jit(jax.vmap(f))(*args))
    assert_same(run_alone(jaxes.fuse(f), *args), expected, rtol, atol)


def test_threads_find_their_rows_in_a_grid():
    outer = jax.vmap(
        jax.vmap(as_kernel(lambda a, b, c: a * b + c), (None, 0, None)), (0, None, None)
    )
    a, b, c = normal(5, 2), normal(3, 2), normal(2)
    assert_same(run_alone(outer, a, b, c), [a[:, None] * b + c], atol=1e-6)


def test_a_generation_lowers_for_cuda(as_on_a_gpu):
    algo = jaxes.es("CartPole-v1", population=4, tuned=False)
    traced = jax.jit(algo.step).trace(jax.eval_shape(algo.init, jax.random.key(0)))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert cuda.XLA_TARGET in text
    assert "callback" not in text


def test_this_machine_passes_the_trial():
    """On a GPU this fails, with XLA's message, when its private `cuda.XLA_TARGET` has moved."""
    assert trial.trial_fault(api._compile, api._platform()) is None


def test_float64_maths_is_refused_on_a_gpu(as_on_a_gpu):
    with jax.enable_x64(), pytest.raises(jaxes.FuseError, match="sin: on a GPU"):
        jaxes.fuse(jax.numpy.sin)(np.zeros(2))
