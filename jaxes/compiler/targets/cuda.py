"""Run a program on an NVIDIA GPU, one batch element in each thread."""

import ctypes
import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxes.compiler.emitter import Emitter
from jaxes.compiler.failure import FuseError
from jaxes.compiler.grid import Grid
from jaxes.compiler.instructions import memory_type
from jaxes.compiler.ir import F32, Node, Program
from jaxes.compiler.passes import Live
from jaxes.compiler.targets.toolchain import Machine

# The driver compiles PTX for the card at hand, from Turing on.
MACHINE = Machine("nvptx64-nvidia-cuda", "sm_75", "+ptx78")
# One warp to a block spreads a small batch over as many multiprocessors as it can.
_THREADS = 32
_MOST_BUFFERS = 500  # a kernel's parameters must fit in 4 KB
# Within 2 ulp over the whole range, and about twice as fast as the correctly rounded ones.
_FAST = {"div": "llvm.nvvm.div.full", "sqrt": "llvm.nvvm.sqrt.approx.f"}


class Thread(Emitter):
    """`void element(ptr buffer0, ..., i64 item)`: one element, straight from XLA's buffers."""

    splits_blocks = False  # PTX has no registers to allocate, and the driver schedules it

    def __init__(self, program: Program, live: Live, grid: Grid, fast: bool = True) -> None:
        super().__init__(program, live, grid.batched, lanes=1)
        self._grid, self._fast = grid, fast
        self._buffers = [*program.arguments, *program.results]
        self.parameters = [f"ptr noalias %buffer{n}" for n in range(len(self._buffers))]
        head = f"define void @element({', '.join([*self.parameters, 'i64 %item'])}) alwaysinline {{"
        body = self.body()
        self.source = "\n".join([*self.globals.values(), head, body, "ret void", "}"])

    def argument_pointer(self, number: int) -> str:
        return self._row(number, self._grid.spans[number])

    def result_pointer(self, number: int) -> str:
        return self._row(len(self.program.arguments) + number, ())

    def allocate(self, dtype: np.dtype, count: int) -> str:
        return self.let(f"alloca [{count} x {memory_type(dtype)}]", early=True)

    def compute(self, node: Node, operands: list[str], lanes: int) -> str:
        if self._fast and node.op in _FAST and node.dtype == F32:
            return self.let(
                f"call float @{_FAST[node.op]}({', '.join(f'float {x}' for x in operands)})"
            )
        return super().compute(node, operands, lanes)

    def _row(self, number: int, span: tuple[bool, ...]) -> str:
        self.globals[f"row{number}"] = self._grid.row_function(f"row{number}", span)
        dtype, size = self._buffers[number]
        row = self.let(f"call i64 @row{number}(i64 %item)", early=True)
        place = f"getelementptr [{size} x {memory_type(dtype)}], ptr %buffer{number}, i64 {row}"
        return self.let(place, early=True)


def check(program: Program, live: Live) -> None:
    if (
        importlib.util.find_spec("cuda") is None
        or importlib.util.find_spec("cuda.bindings") is None
    ):
        raise FuseError("GPU kernels need cuda-bindings, which comes with jaxes[cuda]")
    if len(program.arguments) + len(program.results) > _MOST_BUFFERS:
        raise FuseError(f"a GPU kernel takes at most {_MOST_BUFFERS} arrays")
    for node in live.nodes:
        if node.op == "libm":
            raise FuseError("on a GPU it is compiled for float32 only").naming(node.attr)


def ptx(program: Program, live: Live, grid: Grid) -> bytes:
    thread = Thread(program, live, grid)
    parameters = ", ".join(thread.parameters)
    kernel = f"""
define ptx_kernel void @kernel({parameters}) "nvvm.maxntid"="{_THREADS}" {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block.wide = zext i32 %block to i64
  %thread.wide = zext i32 %thread to i64
  %first = mul i64 %block.wide, {_THREADS}
  %item = add i64 %first, %thread.wide
  %inside = icmp ult i64 %item, {grid.size}
  br i1 %inside, label %run, label %done
run:
  call void @element({parameters}, i64 %item)
  br label %done
done:
  ret void
}}"""
    source = thread.source.replace("define void @element", "define internal void @element") + kernel
    return MACHINE.compile(source, optimize=True, assembly=True)


def launch(program: Program, live: Live, grid: Grid, results: list[Any]) -> Callable[..., Any]:
    """A JAX function from the program's arguments to `results`."""
    driver = importlib.import_module("cuda.bindings.driver")
    code = ptx(program, live, grid) + b"\0"
    blocks = -(-grid.size // _THREADS)

    @functools.cache
    def kernel(cuda_context: int) -> Any:
        """Loaded inside the callback, where XLA has made the device's context current."""
        module = _checked(driver.cuModuleLoadData(code))
        return _checked(driver.cuModuleGetFunction(module, b"kernel"))

    def call(context: Any, outputs: list[Any], *inputs: Any) -> None:
        pointers = tuple(b.__cuda_array_interface__["data"][0] for b in (*inputs, *outputs))
        arguments = (pointers, (ctypes.c_void_p,) * len(pointers))
        function = kernel(int(_checked(driver.cuCtxGetCurrent())))
        shape = (blocks, 1, 1, _THREADS, 1, 1)
        _checked(driver.cuLaunchKernel(function, *shape, 0, context.stream, arguments, 0))

    return buffer_callback(call, results)


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0]:
        raise RuntimeError(f"the CUDA driver refused a fused kernel: {answer[0]!r}")
    return answer[-1]
