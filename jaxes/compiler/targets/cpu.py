"""Run a program on the host's vector unit, called by XLA with no Python in between."""

import ctypes
import hashlib
import string
from collections.abc import Callable
from importlib import resources
from typing import Any

import jax
import numpy as np

from jaxes.compiler.grid import Grid
from jaxes.compiler.ir import Program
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


def launch(program: Program, live: Live, grid: Grid, results: list[Any]) -> Callable[..., Any]:
    """A JAX function from the program's arguments to `results`."""
    machine = host()
    tile = Tile(program, live, grid.batched, vector_lanes(machine))
    tiles = -(-grid.size // tile.lanes)
    work = tiles * (
        live.cost(live.top) + tile.lanes * sum(buffer.size for buffer in program.results)
    )
    workers = max(1, min(_usable_cores(), tiles, work // _LEAST_WORK_PER_THREAD))
    name = _register(machine, tile.source, launcher_source(tile, grid, workers))
    scratch = jax.ShapeDtypeStruct((workers * tile.scratch_size + ALIGNMENT,), np.uint8)
    return lambda *args: jax.ffi.ffi_call(name, [*results, scratch])(*args)[:-1]


def launcher_source(tile: Tile, grid: Grid, workers: int) -> str:
    buffers = len(grid.spans) + len(tile.program.results)
    template = string.Template(resources.files(__package__).joinpath("launcher.ll").read_text())
    handler = template.substitute(
        buffers=buffers + 1,
        scratch_buffer=buffers,
        scratch_size=tile.scratch_size,
        workers=workers,
        items=grid.size,
        last_item=grid.size - 1,
        lanes=tile.lanes,
        all_lanes=2**tile.lanes - 1,
        squares_at=tile.lanes // 4,
        refill_at=tile.lanes - max(1, tile.lanes // 8),
    )
    return "\n".join([handler, copiers(tile, grid)])


def _register(machine: Machine, tile: str, launcher: str) -> str:
    """The name comes from the contents, so JAX's persistent cache finds it again in a later run."""
    digest = hashlib.sha256(f"{machine}{tile}".encode()).hexdigest()
    name = "jaxes_" + hashlib.sha256((digest + launcher).encode()).hexdigest()[:32]
    if digest not in _tiles:
        (_tiles[digest],) = machine.load(machine.compile(tile), "tile")
    if name not in _handlers:
        handler, slot = machine.load(machine.compile(launcher, level=2), "handler", "tile")
        ctypes.c_void_p.from_address(slot).value = _tiles[digest]
        function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(handler)
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform="cpu")
        _handlers.add(name)
    return name


def _usable_cores() -> int:
    return len(allowed_cores())
