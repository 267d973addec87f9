"""The compiler's entry points: `fuse`, and `as_kernel` for callers that apply `jax.vmap`."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_backend

from jaxes.compiler.boundary import jit_arrays, key_impl, raw_key, split_arrays, wrap_key
from jaxes.compiler.failure import FuseError
from jaxes.compiler.grid import Grid
from jaxes.compiler.ir import Program, Style
from jaxes.compiler.lowering import lower
from jaxes.compiler.lowering.half import is_half
from jaxes.compiler.passes import Live, optimise
from jaxes.compiler.primitive import Kernel, kernel_p
from jaxes.compiler.targets import cpu, cuda
from jaxes.compiler.targets.trial import trial_fault

# LLVM needs most of a minute for this many.
MOST_STATEMENTS = 160_000


def fuse(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """`jax.vmap(f, in_axes, out_axes)` as one kernel.

    Raises:
        FuseError: when called, naming the operation in `f` that cannot be compiled.
    """
    return jit_arrays(jax.vmap(as_kernel(f), in_axes, out_axes))


def as_kernel(f: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled `f` for one batch element. Any nest of `jax.vmap` over it runs as one kernel."""

    def run(*args: Any, **kwargs: Any) -> Any:
        arrays, rebuild = split_arrays((args, kwargs))

        def on_arrays(*raw: Any) -> Any:
            args, kwargs = rebuild(
                [wrap_key(x, key_impl(like)) for x, like in zip(raw, arrays, strict=True)]
            )
            outputs = f(*args, **kwargs)
            key_impls.extend(map(key_impl, jax.tree.leaves(outputs)))
            return jax.tree.map(raw_key, outputs)

        key_impls: list[Any] = []
        raw = [raw_key(x) for x in arrays]
        closed, shapes = jax.make_jaxpr(on_arrays, return_shape=True)(*raw)
        results = _compile(checked_platform(), closed, raw)
        return jax.tree.unflatten(jax.tree.structure(shapes), map(wrap_key, results, key_impls))

    return jit_arrays(functools.wraps(f)(run))


def checked_platform() -> str:
    """Either "cpu" or "cuda". Raises `FuseError` if kernels cannot run here."""
    platform = _platform()
    if platform not in ("cpu", "cuda"):
        raise FuseError(f"kernels run on CPUs and NVIDIA GPUs, and this is a {platform} device")
    if fault := trial_fault(_compile, platform):
        raise FuseError(fault)
    return platform


def compile_program(closed: Any, style: Style) -> tuple[Program, Live, list[Any]]:
    """The optimised program, and the arrays that it takes after the jaxpr's own arguments."""
    # Constants overflow as they would at run time.
    with _without_collector(), np.errstate(all="ignore"):
        program, captured = lower(closed, style)
        program, live = optimise(program)
    if (size := live.statements()) > MOST_STATEMENTS:
        raise FuseError(f"the program is too large: {size:,} statements, over {MOST_STATEMENTS:,}")
    return program, live, captured


def _compile(platform: str, closed: Any, args: list[Any]) -> list[Any]:
    style = Style() if platform == "cuda" else cpu.style()
    program, live, captured = compile_program(closed, style)
    if platform == "cuda":
        cuda.load(program, live)
    # A float16 crosses into a kernel, and out of it, as a float32.
    args = [x.astype(np.float32) if is_half(jax.typeof(x)) else x for x in (*args, *captured)]
    avals = tuple(x.update(dtype=np.float32) if is_half(x) else x for x in closed.out_avals)
    kernel, grid = Kernel(program, live, avals), Grid((), ((),) * len(args))
    results = kernel_p.bind(*map(raw_key, args), kernel=kernel, grid=grid)
    pairs = zip(results, closed.out_avals, strict=True)
    return [x.astype(aval.dtype) if is_half(aval) else x for x, aval in pairs]


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """Pause Python's cycle collector, which would search a growing graph and free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _platform() -> str:
    backend = get_backend()
    return "cuda" if "cuda" in backend.platform_version.lower() else backend.platform
