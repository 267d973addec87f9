"""Time the contenders of a comparison, each in a fresh process with empty caches."""

import itertools
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

# Sets itself up, then yields after each finished iteration: its live steps (or 1, where the work
# has no environment), and its return if the comparison has a target.
Run = Callable[[], Iterator[tuple[float, float | None]]]


class Contender(NamedTuple):
    name: str
    run: Run  # must pickle: a module's function, or a functools.partial of one
    is_peer: bool = True
    cpu_devices: int = 1  # virtual devices that JAX makes of the CPU
    warm: bool = False  # keep the caches that the contender before it filled


class Comparison(NamedTuple):
    name: str
    contenders: list[Contender]
    quick: bool = False  # part of the quick mode
    target: float | None = None  # time to this return, in place of a few iterations
    unit: str = "steps"


class Result(NamedTuple):
    contender: str
    is_peer: bool
    per_second: float  # live steps
    iteration_seconds: float  # the median, without the first
    first_seconds: float  # from nothing to the end of the first iteration, imports included
    compile_seconds: float  # the first iteration and all before it, less an ordinary one
    peak_mib: float  # of the accelerator if there is one, or else of the process
    target_seconds: float | None  # None if there is no target, or it was not reached


def measure(comparison: Comparison, seconds: float, patience: float) -> Iterator[Result]:
    """Each contender runs for about `seconds`, or up to `patience` to reach the target."""
    with tempfile.TemporaryDirectory() as caches:
        for number, contender in enumerate(comparison.contenders):
            cache = f"{caches}/{number - contender.warm}"
            limit = seconds if comparison.target is None else patience
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                run = pool.submit(_time, contender, cache, limit, comparison.target)
            # A peer that runs out of memory, say, must not take the other results with it.
            if contender.is_peer and run.exception():
                print(f"{comparison.name}: {contender.name} failed: {run.exception()!r}")
            else:
                yield run.result()


def _time(contender: Contender, cache: str, seconds: float, target: float | None) -> Result:
    os.environ["JAXES_CACHE_DIR"] = cache
    import jax

    jax.config.update("jax_compilation_cache_dir", f"{cache}/xla")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_num_cpu_devices", contender.cpu_devices)
    ends, steps, reached = [time.perf_counter()], [], None
    for count, score in contender.run():
        ends.append(time.perf_counter())
        steps.append(float(count))
        if target is not None and reached is None and score is not None and score >= target:
            reached = ends[-1] - ends[0]
        if len(steps) >= 3 and (reached or ends[-1] - ends[1] > seconds):
            break
    first, *later = (end - start for start, end in itertools.pairwise(ends))
    each = statistics.median(later)
    speed = statistics.median(n / taken for n, taken in zip(steps[1:], later, strict=True))
    device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    peak = (device or _peak_resident_bytes()) / 2**20
    return Result(
        contender.name, contender.is_peer, speed, each, first, first - each, peak, reached
    )


def _peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
