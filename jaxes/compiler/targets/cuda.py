"""Run a program on an NVIDIA GPU. XLA loads and launches the PTX, with no Python in between."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.extend.mlir import ir

from jaxes.compiler.failure import FuseError
from jaxes.compiler.grid import Grid
from jaxes.compiler.ir import Program
from jaxes.compiler.passes import Live
from jaxes.compiler.targets.cuda_driver import try_loading
from jaxes.compiler.targets.cuda_thread import WARP, Thread, laid_out, parameters
from jaxes.compiler.targets.toolchain import Machine

# The driver compiles PTX for the card at hand, from Turing on.
MACHINE = Machine("nvptx64-nvidia-cuda", "sm_75", "+ptx78")
XLA_TARGET = "__gpu$xla.gpu.ptx"
_MOST_BUFFERS = 500  # a kernel's parameters must fit in 4 KB


class Code(NamedTuple):
    """A kernel whose blocks each run 32 batch elements."""

    ptx: str
    warps: int  # in a block
    shared_bytes: int


def check(program: Program, live: Live) -> None:
    if len(program.arguments) + len(program.results) > _MOST_BUFFERS:
        raise FuseError(f"a GPU kernel takes at most {_MOST_BUFFERS} arrays")
    for node in live.nodes:
        if node.op == "libm":
            raise FuseError("on a GPU it is compiled for float32 only").naming(node.attr)
    code = generate(program, live)
    try_loading(code.ptx, code.shared_bytes)


def generate(program: Program, live: Live) -> Code:
    if program not in _generated:
        _generated[program] = _one_thread_each(program, live)
    return _generated[program]


_generated: weakref.WeakKeyDictionary[Program, Code] = weakref.WeakKeyDictionary()


def _one_thread_each(program: Program, live: Live) -> Code:
    thread = Thread(program, live)
    element = thread.function("element")
    kernel = f"""
define ptx_kernel void @kernel({parameters(program)}) "nvvm.maxntid"="{WARP}" {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, {WARP}
  %item = add i32 %first, %thread
  %size = load i32, ptr %layout
  %inside = icmp ult i32 %item, %size
  br i1 %inside, label %run, label %done
run:
  call void @element({parameters(program)}, i32 %item, ptr null)
  br label %done
done:
  ret void
}}"""
    source = "\n".join([*thread.globals.values(), element, kernel])
    return Code(MACHINE.compile(source, optimize=True, assembly=True).decode(), 1, 0)


def launch(program: Program, live: Live, grid: Grid, results: list[Any]) -> Callable[..., Any]:
    """A JAX function from the program's arguments to `results`."""
    code = generate(program, live)
    config = (
        f'{{name = "kernel", kernel_type = "ptx", kernel_data = {ir.StringAttr.get(code.ptx)}, '
        f"grid_x = {-(-grid.size // WARP)}, grid_y = 1, grid_z = 1, "
        f"block_x = {code.warps * WARP}, block_y = 1, block_z = 1, "
        f"shared_mem_bytes = {code.shared_bytes}}}"
    )
    call = jax.ffi.ffi_call(
        XLA_TARGET, results, custom_call_api_version=2, legacy_backend_config=config
    )
    return lambda *args: call(*laid_out(grid, args))
