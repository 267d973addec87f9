"""What can be checked of the GPU target without a GPU."""

import ctypes
import shutil
import subprocess

import jax
import numpy as np
import pytest

import jaxes
from jaxes.compiler import api, as_kernel
from jaxes.compiler.targets import cuda
from jaxes.compiler.targets.toolchain import host
from tests.compiler.compare import assert_same, normal
from tests.compiler.lowering.test_rules import CASES
from tests.compiler.targets.kernels import kernel_of

needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not installed")


def assemble(f, *args, folder):
    kernel, grid = kernel_of(f, *args)
    source = folder / "kernel.ptx"
    source.write_bytes(cuda.ptx(kernel.program, kernel.live, grid))
    assert ".extern" not in source.read_text()
    subprocess.run(
        ["ptxas", "-arch=sm_90", "-O1", source, "-o", folder / "kernel.cubin"], check=True
    )
    assert (folder / "kernel.cubin").stat().st_size > 0


@needs_ptxas
@pytest.mark.parametrize("name", CASES)
def test_every_rule_assembles(name, tmp_path):
    assemble(jaxes.fuse(CASES[name].f), *CASES[name].args, folder=tmp_path)


@needs_ptxas
@pytest.mark.parametrize("name", ["CartPole-v1", "brax:ant"])
def test_a_generation_assembles(name, tmp_path):
    algo = jaxes.es(name, episodes=16)
    assemble(algo.step, jax.eval_shape(algo.init, jax.random.key(0)), folder=tmp_path)


def run_threads_on_the_host(f, *args):
    kernel, grid = kernel_of(f, *args)
    thread = cuda.Thread(kernel.program, kernel.live, grid, fast=False)
    (address,) = host().load(host().compile(thread.source), "element")
    results = [np.zeros(grid.shape + aval.shape, aval.dtype) for aval in kernel.results]
    buffers = [np.ascontiguousarray(x) for x in args] + results
    element = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(buffers), ctypes.c_int64)(address)
    for item in range(grid.size):
        element(*(buffer.ctypes.data for buffer in buffers), item)
    return results


@pytest.mark.parametrize("name", ["reads", "many writes", "scans", "loops", "branches"])
def test_a_threads_code_agrees_with_vmap(name):
    f, args, rtol, atol = CASES[name]
    expected = jax.tree.leaves(jax.jit(jax.vmap(f))(*args))
    assert_same(run_threads_on_the_host(jaxes.fuse(f), *args), expected, rtol, atol)


def test_threads_find_their_rows_in_a_grid():
    outer = jax.vmap(
        jax.vmap(as_kernel(lambda a, b, c: a * b + c), (None, 0, None)), (0, None, None)
    )
    a, b, c = normal(5, 2), normal(3, 2), normal(2)
    assert_same(run_threads_on_the_host(outer, a, b, c), [a[:, None] * b + c], atol=1e-6)


def test_a_generation_lowers_for_cuda(monkeypatch):
    monkeypatch.setattr(api, "_platform", lambda: "cuda")
    algo = jaxes.es("CartPole-v1", population=4)
    traced = jax.jit(algo.step).trace(jax.eval_shape(algo.init, jax.random.key(0)))
    assert "xla_buffer_python_gpu_callback" in traced.lower(lowering_platforms=("cuda",)).as_text()


def test_float64_maths_is_refused_on_a_gpu(monkeypatch):
    monkeypatch.setattr(api, "_platform", lambda: "cuda")
    with jax.enable_x64(), pytest.raises(jaxes.FuseError, match="sin: on a GPU"):
        jaxes.fuse(jax.numpy.sin)(np.zeros(2))
