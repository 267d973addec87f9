"""Run a program on the host's vector unit, called by XLA with no Python in between."""

import ctypes
import hashlib
import string
from collections.abc import Callable
from importlib import resources
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxes.compiler.grid import Grid
from jaxes.compiler.ir import Program, Style
from jaxes.compiler.passes import Live
from jaxes.compiler.targets.cpu_copies import copiers
from jaxes.compiler.targets.cpu_tile import ALIGNMENT, Tile
from jaxes.compiler.targets.toolchain import Machine, host
from jaxes.settings.machine import allowed_cores

# Waking a thread takes some microseconds; this many vector operations take about ten.
_LEAST_WORK_PER_THREAD = 60_000
_tiles: dict[str, int] = {}  # addresses, by the digest of the source
_handlers: set[str] = set()


def vector_lanes(machine: Machine) -> int:
    features = machine.features.split(",")
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


def running_sums(machine: Machine) -> int:
    """How many vector registers can hold sums, beside those for a multiply-add's operands."""
    return 12 if machine.triple.startswith("x86") and vector_lanes(machine) < 16 else 24


def style() -> Style:
    return Style(sums_at_once=min(16, running_sums(host())), chains=4)


class Job(NamedTuple):
    """What the launcher shares out among threads."""

    items: int
    lanes: int  # the items in one call of the kernel
    buffers: int  # arguments and results
    scratch_size: int  # bytes for each thread
    work: int  # vector operations in all

    @property
    def workers(self) -> int:
        calls = -(-self.items // self.lanes)
        return max(1, min(usable_cores(), calls, self.work // _LEAST_WORK_PER_THREAD))


def launch(program: Program, live: Live, grid: Grid, results: list[Any]) -> Callable[..., Any]:
    """A JAX function from the program's arguments to `results`."""
    tile = Tile(program, live, grid.batched, vector_lanes(host()))
    return call(job_of(tile, grid), tile.source, copiers(tile, grid), results)


def job_of(tile: Tile, grid: Grid) -> Job:
    results, lanes = tile.program.results, tile.lanes
    each = tile.live.cost(tile.live.top) + lanes * sum(buffer.size for buffer in results)
    work = -(-grid.size // lanes) * each
    return Job(grid.size, lanes, len(grid.spans) + len(results), tile.scratch_size, work)


def call(
    job: Job,
    kernel: str,
    copies: str,
    results: list[Any],
    entry: str = "tile",
    level: int | None = None,
) -> Callable[..., Any]:
    """A JAX function that has the launcher run `entry`, a function in the source `kernel`."""
    machine, launcher = host(), launcher_source(job, copies)
    digest = hashlib.sha256(f"{machine}{kernel}".encode()).hexdigest()
    # The name comes from the contents, so JAX's persistent cache finds it again in a later run.
    name = "jaxes_" + hashlib.sha256((digest + launcher).encode()).hexdigest()[:32]
    if digest not in _tiles:
        (_tiles[digest],) = machine.load(machine.compile(kernel, level), entry)
    if name not in _handlers:
        handler, slot = machine.load(machine.compile(launcher, level=2), "handler", "tile")
        ctypes.c_void_p.from_address(slot).value = _tiles[digest]
        function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(handler)
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform="cpu")
        _handlers.add(name)
    scratch = jax.ShapeDtypeStruct((job.workers * job.scratch_size + ALIGNMENT,), np.uint8)
    run = jax.ffi.ffi_call(name, [*results, scratch], vmap_method="sequential")
    return lambda *args: run(*args)[:-1]


def launcher_source(job: Job, copies: str) -> str:
    template = string.Template(resources.files(__package__).joinpath("launcher.ll").read_text())
    handler = template.substitute(
        buffers=job.buffers + 1,
        scratch_buffer=job.buffers,
        scratch_size=job.scratch_size,
        workers=job.workers,
        items=job.items,
        last_item=job.items - 1,
        lanes=job.lanes,
        all_lanes=2**job.lanes - 1,
        squares_at=job.lanes // 4,
        refill_at=job.lanes - max(1, job.lanes // 8),
    )
    return "\n".join([handler, copies])


def usable_cores() -> int:
    return len(allowed_cores())
