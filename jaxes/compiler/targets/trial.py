"""Run a tiny kernel on each device, to learn early whether kernels work on this machine."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxes.compiler.failure import FuseError

# (platform, jaxpr, arguments) -> the results of a kernel
Compile = Callable[[str, Any, list[Any]], list[Any]]


@functools.cache
def trial_fault(compile_kernel: Compile, platform: str) -> str | None:
    """Why kernels cannot be used here, or None if they can."""
    # The caller is tracing. A new thread is outside every trace, mesh and setting of the caller's.
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(_try_devices, compile_kernel, platform).exception()
    if error is None:
        return None
    if isinstance(error, FuseError):
        return str(error)
    cause = str(error).strip().partition("\n")[0]
    return f"a trial kernel failed on this machine: {type(error).__name__}: {cause}"


def _try_devices(compile_kernel: Compile, platform: str) -> None:
    values = np.arange(40, dtype=np.float32)  # more than one warp or tile, and a partial one
    closed = jax.make_jaxpr(lambda x: x * x + 1)(values[0])
    run = jax.jit(jax.vmap(lambda x: compile_kernel(platform, closed, [x])[0]))
    # A CPU's devices all share one processor.
    for device in jax.local_devices()[: 1 if platform == "cpu" else None]:
        if not np.array_equal(run(jax.device_put(values, device)), values * values + 1):
            raise FuseError(f"a trial kernel gave a wrong result on {device}")
