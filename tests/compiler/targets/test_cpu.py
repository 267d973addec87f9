import re

import jax
import numpy as np
import pytest

import jaxes
from jaxes.compiler.targets import cpu
from jaxes.compiler.targets.cpu_copies import copiers
from jaxes.compiler.targets.cpu_tile import Tile
from jaxes.compiler.targets.toolchain import Machine, host
from tests.compiler.compare import assert_fuses, integers
from tests.compiler.lowering.test_rules import CASES
from tests.compiler.targets.kernels import kernel_of

SAMPLE = ["float arithmetic", "transcendental", "many writes", "loops", "branches"]


@pytest.mark.skipif("+avx2" not in host().features, reason="runs code for older x86 processors")
@pytest.mark.parametrize("name", SAMPLE)
@pytest.mark.parametrize(
    ("model", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 8), ("x86-64", "", 4)]
)
def test_narrower_vector_units_give_the_same_results(monkeypatch, model, features, lanes, name):
    machine = Machine(host().triple, model, features)
    assert cpu.vector_lanes(machine) == lanes
    monkeypatch.setattr(cpu, "host", lambda: machine)
    f, args, rtol, atol = CASES[name]
    assert_fuses(f, *args, rtol=rtol, atol=atol)


@pytest.mark.parametrize(
    ("machine", "instruction"),
    [
        (Machine("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), r"fmla\s+v\d+\.4s"),
        (Machine("x86_64-unknown-linux-gnu", "haswell", "+avx"), r"vfmadd\d+ps.*%ymm"),
        (Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"), r"vfmadd\d+ps.*%zmm"),
    ],
)
def test_each_processor_gets_its_full_vectors(machine, instruction):
    f, args, *_ = CASES["branches"]
    kernel, grid = kernel_of(jaxes.fuse(f), *args)
    tile = Tile(kernel.program, kernel.live, grid.batched, cpu.vector_lanes(machine))
    assert re.search(instruction, machine.compile(tile.source, assembly=True).decode())
    assert machine.compile(cpu.launcher_source(cpu.job_of(tile, grid), copiers(tile, grid)), 2)


def test_spilled_vectors_lie_within_cache_lines():
    kernel, grid = kernel_of(jaxes.fuse(lambda x: x / x.sum()), np.ones((20, 99), np.float32))
    machine = Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f")
    code = machine.compile(
        Tile(kernel.program, kernel.live, grid.batched, 16).source, assembly=True
    )
    offsets = re.findall(r"%zmm\d+, (\d+)\(%rsp\)", code.decode())
    assert re.search(r"andq\s+\$-64, %rsp", code.decode())
    assert {int(offset) % 64 for offset in offsets} == {0}


def test_lanes_are_refilled_as_episodes_end():
    algo = jaxes.es("CartPole-v1", population=32, tuned=False)
    kernel, grid = kernel_of(algo.step, jax.eval_shape(algo.init, jax.random.key(0)))
    assert Tile(kernel.program, kernel.live, grid.batched, 16).source.count("%stop_at") == 2


@pytest.mark.parametrize("width", [15, 16, 50])
def test_wide_rows_reach_their_lanes_whether_few_or_all_are_refilled(width):
    def f(row, trips):
        def turn(now):
            return now[0] + 1, now[1] + row[now[0] % width]

        return jax.lax.while_loop(lambda now: now[0] < trips, turn, (0, row[::-1]))

    trips = np.concatenate([np.full(40, 3), integers(0, 60, 163)])
    assert_fuses(f, integers(0, 99, 203, width), trips)


def test_a_state_too_large_for_registers_survives_swaps_and_refills():
    def f(row, trips):
        def turn(now):
            count, old, new, total = now
            return count + 1, new[::-1], old + new, total + count  # `new` is read after it changes

        return jax.lax.while_loop(lambda now: now[0] < trips, turn, (0, row, row * 3, row))

    rows, trips = integers(0, 99, 70, 400), integers(0, 30, 70)
    kernel, grid = kernel_of(jaxes.fuse(f), rows, trips)
    source = Tile(kernel.program, kernel.live, grid.batched, 16).source
    assert (source.count(" phi "), source.count("%stop_at")) == (2, 2)
    assert_fuses(f, rows, trips)


def test_an_axis_that_nothing_reads_adds_no_work():
    f = jax.vmap(jaxes.fuse(lambda x, key: x + 1, (0, None)), (None, 0))
    args = np.arange(5), jax.random.split(jax.random.key(0), 3)
    assert kernel_of(f, *args)[1].shape == (5,)
    np.testing.assert_array_equal(f(*args), [[1, 2, 3, 4, 5]] * 3)


def test_more_workers_than_threads(monkeypatch):
    monkeypatch.setattr(cpu, "usable_cores", lambda: 64)
    monkeypatch.setattr(cpu, "_LEAST_WORK_PER_THREAD", 1)
    f, (n,), *_ = CASES["loops"]
    assert_fuses(f, n.repeat(50))
