"""ES on Ant across processes: `python -m benchmarks.scaling`. It needs Linux and two cores."""

import itertools
import math
import multiprocessing
import os
import re
import socket
import statistics
import time
from typing import Any

POPULATION, HIDDEN = 256, (32, 32, 32, 32)


def generation(hidden: tuple[int, ...], max_steps: int = 1000) -> tuple[Any, Any]:
    import jax

    import jaxes

    env = jaxes.make_env("brax:ant", terminate_when_unhealthy=False)
    algo = jaxes.es(env, jaxes.MLP(hidden), population=POPULATION, max_steps=max_steps, tuned=False)
    state = jax.jit(algo.init)(jax.random.key(0))
    return jax.jit(algo.step).lower(state).compile(), state


def seconds_per_generation(step: Any, state: Any) -> float:
    import jax

    ends = []
    for _ in range(26):
        state, _ = jax.block_until_ready(step(state))
        ends.append(time.perf_counter())
    return statistics.median(b - a for a, b in itertools.pairwise(ends))


def exchanged_bytes(step: Any) -> int:
    """The size of what the compiled program's collectives give to each device."""
    collectives = re.findall(r"= (.*?) (?:all-\w+|collective-\w+|reduce-scatter)\(", step.as_text())
    shapes = re.findall(r"[a-z]+(\d+)\[([\d,]*)\]", " ".join(collectives))
    return sum(
        int(bits) // 8 * math.prod(map(int, re.findall(r"\d+", dims))) for bits, dims in shapes
    )


def one_core(job: tuple[int, str, int, int]) -> dict[str, float]:
    core, address, processes, process_id = job
    os.sched_setaffinity(0, {core})
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jaxes

    jaxes.join_cluster(address, processes, process_id)
    step, state = generation(HIDDEN)
    figures = {"seconds a generation": seconds_per_generation(step, state)}
    if processes == 1:
        figures["seconds with one-step episodes"] = seconds_per_generation(*generation(HIDDEN, 1))
    else:
        figures[f"bytes exchanged, {HIDDEN}"] = exchanged_bytes(step)
        figures["bytes exchanged, (256, 256)"] = exchanged_bytes(generation((256, 256))[0])
    return figures


def on_cores(count: int) -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"localhost:{probe.getsockname()[1]}"
    cores = sorted(os.sched_getaffinity(0))[:count]
    jobs = [(core, address, count, n) for n, core in enumerate(cores)]
    # Unordered, so that one process's error ends the other rather than waiting behind it.
    with multiprocessing.get_context("spawn").Pool(count) as pool:
        figures, *_ = pool.imap_unordered(one_core, jobs)
    print(f"{count} x one core:", *(f"\n  {name}: {value:g}" for name, value in figures.items()))
    return figures


def main() -> None:
    one, two = on_cores(1), on_cores(2)
    print(f"two processes are {one['seconds a generation'] / two['seconds a generation']:.2f}x one")


if __name__ == "__main__":
    main()
