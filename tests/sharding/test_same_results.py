"""Many devices, and many processes, give the result of one."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxes
from tests.sharding import jobs

PROGRAM = [sys.executable, "-m", "tests.sharding.jobs"]
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def alone():
    return {name: jobs.stepped(job()) for name, job in jobs.JOBS.items()}


def results(command, folder, **environment):
    subprocess.run(
        [*command, folder], cwd=ROOT, env=os.environ | environment, check=True, timeout=900
    )
    return [json.loads(path.read_text()) for path in sorted(folder.iterdir())]


def assert_same(shared, alone):
    for name, numbers in shared.items():
        expected = alone.get(name, alone["openai-es"])
        np.testing.assert_allclose(numbers, expected, rtol=1e-3, atol=1e-3, err_msg=name)


def test_four_virtual_devices(alone, tmp_path):
    (shared,) = results(PROGRAM, tmp_path, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    assert shared.pop("devices") == 4
    assert len(shared) == len(alone) + 4
    assert_same(shared, alone)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_two_processes_under_mpirun(alone, tmp_path):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
    first, second = results([*mpirun, *PROGRAM], tmp_path, JAX_PLATFORMS="cpu")
    assert first == second
    assert first.pop("devices") == 2
    assert first.keys() == alone.keys()
    assert_same(first, alone)


@pytest.mark.parametrize("name", ["openai-es", "ppo"])
def test_the_vmap_path_lowers_for_a_tpu_with_no_callback(name):
    algo = jobs.JOBS[name](engine="vmap")
    state = jax.eval_shape(algo.init, jax.random.key(0))
    program = jax.export.export(jax.jit(algo.step), platforms=["tpu"])(state).mlir_module()
    assert "stablehlo.while" in program
    assert not re.search(r"custom_call @\w*(callback|jaxes_)|stablehlo\.(send|recv)", program)


def test_a_mesh_and_an_axis_name_exclude_each_other():
    with pytest.raises(jaxes.JaxesError, match="one or the other"):
        jobs.JOBS["openai-es"](mesh=jax.sharding.Mesh(np.array(jax.devices()), "x"), axis_name="x")
