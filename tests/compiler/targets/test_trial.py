"""Wherever kernels cannot work, `auto` takes vmap and says why."""

import enum
import sys
import types

import jax
import jax.numpy as jnp
import pytest

import jaxes
from jaxes.compiler import api
from jaxes.compiler.targets import cpu, toolchain, trial
from tests.compiler.targets.mock_driver import MockDriver

Status = enum.IntEnum("Status", "CUDA_ERROR_UNSUPPORTED_PTX_VERSION CUDA_ERROR_OUT_OF_MEMORY")


@pytest.fixture(autouse=True)
def untried():
    trial.trial_fault.cache_clear()
    yield
    trial.trial_fault.cache_clear()


@pytest.fixture
def driver(monkeypatch):
    """The kernels' PTX goes to a mock H100, and the CPU stands in for their launches."""
    monkeypatch.setattr(api, "_platform", lambda: "cuda")
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", MockDriver())
    return sys.modules["cuda.bindings.driver"]


def assert_takes_vmap(reason):
    algo = jaxes.es("CartPole-v1", jaxes.MLP(hidden=()), population=4, max_steps=5)
    assert algo.engine.name == "vmap"
    assert reason in algo.engine.detail
    assert jax.jit(algo.step)(algo.init(jax.random.key(0)))[1]["return_mean"] == 5
    with pytest.raises(jaxes.FuseError, match=reason):
        jaxes.es("CartPole-v1", engine="fused")


def test_kernels_are_loaded_before_any_step_and_nothing_stays_open(driver):
    assert jaxes.es("CartPole-v1").engine.name == "fused"
    assert driver.loads == 2  # the trial's, and the episode's
    assert driver.open == []


def test_without_cuda_bindings(driver, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert_takes_vmap("need cuda-bindings")


@pytest.mark.parametrize("call", ["cuModuleLoadData", "cuModuleGetFunction"])
@pytest.mark.parametrize("loads_that_work", [0, 1])
def test_a_driver_that_refuses_the_trial_or_the_real_kernel(driver, call, loads_that_work):
    driver.fail(call, Status.CUDA_ERROR_UNSUPPORTED_PTX_VERSION, after=loads_that_work)
    assert_takes_vmap("CUDA_ERROR_UNSUPPORTED_PTX_VERSION")
    assert driver.open == []


def test_a_second_gpu_that_refuses(driver, monkeypatch):
    from jaxes.compiler.targets import cuda_driver

    cards = [types.SimpleNamespace(local_hardware_id=number) for number in range(2)]
    monkeypatch.setattr(cuda_driver, "jax", types.SimpleNamespace(local_devices=lambda: cards))
    driver.fail("cuModuleLoadData", Status.CUDA_ERROR_OUT_OF_MEMORY, after=1)
    assert_takes_vmap("CUDA_ERROR_OUT_OF_MEMORY")


def test_a_launch_that_fails(driver, monkeypatch):
    def launch(program, live, grid, results):
        return jax.ffi.ffi_call("no_such_kernel", results)

    monkeypatch.setattr(cpu, "launch", launch)
    assert_takes_vmap("no_such_kernel")


def test_a_launch_that_gives_a_wrong_result(driver, monkeypatch):
    monkeypatch.setattr(cpu, "launch", lambda *_: lambda x: [x])
    assert_takes_vmap("wrong result")


@pytest.mark.parametrize(("floats", "fits"), [(5000, True), (20_000, False), (200_000, False)])
def test_a_frame_must_fit_for_every_resident_thread(driver, floats, fits):
    def looks_back(x):
        history = jax.lax.scan(lambda x, _: (x * x - 1, x), x, length=floats)[1]
        return history[jnp.int32(x)]

    if fits:
        jax.eval_shape(jaxes.fuse(looks_back), jnp.zeros(3))
    else:
        with pytest.raises(jaxes.FuseError, match=f"frame is {4 * floats:,} bytes"):
            jax.eval_shape(jaxes.fuse(looks_back), jnp.zeros(3))


def test_a_system_where_the_launcher_does_not_link(monkeypatch):
    def load(*_):
        raise RuntimeError("Symbols not found: [ sched_yield ]")

    monkeypatch.setattr(toolchain.Machine, "load", load)
    monkeypatch.setattr(cpu, "_handlers", set())
    assert_takes_vmap("Symbols not found")
