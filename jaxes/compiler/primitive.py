"""A compiled program as a JAX primitive. Batching it widens the kernel's grid."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import util as jax_internals
from jax.extend import core
from jax.interpreters import batching, mlir

from jaxes.compiler.grid import Grid
from jaxes.compiler.ir import Program
from jaxes.compiler.lowering.values import LARGEST_ARRAY
from jaxes.compiler.passes import Live
from jaxes.compiler.targets import cpu, cuda


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    program: Program
    live: Live
    results: tuple[Any, ...]  # abstract values, for one batch element

    def __repr__(self) -> str:
        return f"<{self.live.statements()} statements>"


# JAX caches each primitive's result types by its parameters, which would keep every program alive.
getattr(jax_internals, "weakref_cache_key_types", set[type]()).add(Kernel)

kernel_p = core.Primitive("fused_kernel")
kernel_p.multiple_results = True


@kernel_p.def_impl
def _run(*args: Any, kernel: Kernel, grid: Grid) -> Any:
    with jax.disable_jit(False):
        return jax.jit(lambda *xs: kernel_p.bind(*xs, kernel=kernel, grid=grid))(*args)


@kernel_p.def_abstract_eval
def _result_types(*args: Any, kernel: Kernel, grid: Grid) -> list[Any]:
    results = list(kernel.results)
    for size in reversed(grid.shape):
        results = [core.unmapped_aval(size, 0, aval) for aval in results]
    return results


def _batch(axis: Any, args: Any, dims: Any, *, kernel: Kernel, grid: Grid) -> tuple[Any, Any]:
    if all(dims[number] is None for number in kernel.live.arguments):
        # As under vmap, equal work is done once: an environment may ignore its key, say.
        args = [
            x if dim is None else jnp.zeros(x.shape[:dim] + x.shape[dim + 1 :], x.dtype)
            for x, dim in zip(args, dims, strict=True)
        ]
        return kernel_p.bind(*args, kernel=kernel, grid=grid), [None] * len(kernel.results)
    moved = [
        x if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in zip(args, dims, strict=True)
    ]
    pairs = zip(kernel.program.arguments, dims, strict=True)
    if any(dim is not None and buffer.size > LARGEST_ARRAY for buffer, dim in pairs):
        return _one_at_a_time(moved, dims, kernel, grid), [0] * len(kernel.results)
    spans = tuple((dim is not None, *span) for dim, span in zip(dims, grid.spans, strict=True))
    wider = Grid((axis.size, *grid.shape), spans)
    return kernel_p.bind(*moved, kernel=kernel, grid=wider), [0] * len(kernel.results)


def _one_at_a_time(args: list[Any], dims: Any, kernel: Kernel, grid: Grid) -> list[Any]:
    """A loop over the batch, for batched arguments that are too large to copy into lanes."""

    def run(own: dict[int, Any]) -> list[Any]:
        return kernel_p.bind(*(own.get(n, x) for n, x in enumerate(args)), kernel=kernel, grid=grid)

    return jax.lax.map(run, {n: x for n, x in enumerate(args) if dims[n] is not None})


def _lowering(target: ModuleType) -> Any:
    def call(*args: Any, kernel: Kernel, grid: Grid) -> Any:
        results = _result_types(kernel=kernel, grid=grid)
        if not any(aval.size for aval in results):
            return [jnp.zeros(aval.shape, aval.dtype) for aval in results]
        shapes = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in results]
        return target.launch(kernel.program, kernel.live, grid, shapes)(*args)

    return mlir.lower_fun(call, multiple_results=True)


batching.fancy_primitive_batchers[kernel_p] = _batch
mlir.register_lowering(kernel_p, _lowering(cpu), platform="cpu")
mlir.register_lowering(kernel_p, _lowering(cuda), platform="cuda")
