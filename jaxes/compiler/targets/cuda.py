"""Run a program on an NVIDIA GPU. XLA loads and launches the PTX, with no Python in between."""

import weakref
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.mlir import ir

from jaxes.compiler.failure import FuseError
from jaxes.compiler.grid import Grid
from jaxes.compiler.ir import Program
from jaxes.compiler.passes import Live
from jaxes.compiler.targets.cuda_block import Code, generate
from jaxes.compiler.targets.cuda_driver import least_card, try_loading
from jaxes.compiler.targets.cuda_thread import laid_out

XLA_TARGET = "__gpu$xla.gpu.ptx"
_MOST_BUFFERS = 500  # a kernel's parameters must fit in 4 KB
_loaded: weakref.WeakKeyDictionary[Program, Code] = weakref.WeakKeyDictionary()


def load(program: Program, live: Live) -> Code:
    """The program's kernel, tried on every GPU. Raises `FuseError` if one cannot run it."""
    if program not in _loaded:
        if len(program.arguments) + len(program.results) > _MOST_BUFFERS:
            raise FuseError(f"a GPU kernel takes at most {_MOST_BUFFERS} arrays")
        for node in live.nodes:
            if node.op == "libm":
                raise FuseError("on a GPU it is compiled for float32 only").naming(node.attr)
        code = generate(program, live, least_card())
        try_loading(code.ptx)
        _loaded[program] = code
    return _loaded[program]


def launch(program: Program, live: Live, grid: Grid, results: list[Any]) -> Callable[..., Any]:
    """A JAX function from the program's arguments to `results`."""
    code = load(program, live)
    config = (
        f'{{name = "kernel", kernel_type = "ptx", kernel_data = {ir.StringAttr.get(code.ptx)}, '
        f"grid_x = {-(-grid.size // code.elements)}, grid_y = 1, grid_z = 1, "
        f"block_x = {code.elements * code.workers}, block_y = 1, block_z = 1, "
        f"shared_mem_bytes = {code.shared_bytes}}}"
    )
    call = jax.ffi.ffi_call(
        XLA_TARGET, results, custom_call_api_version=2, legacy_backend_config=config
    )
    return lambda *args: call(*laid_out(grid, args))
