"""The engine and speed of each Playground task: `python -m benchmarks.playground [TASK ...]`.

Each task gets a process of its own with empty caches, on one core. Times are that core's, so that
the hour which all of them take need not be a quiet one. It needs Linux.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

PATIENCE = 300  # seconds for each task


def row(task: str) -> str:
    """What the kernel holds, live steps a second, and seconds to the first generation's end."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    resource.setrlimit(resource.RLIMIT_CPU, (PATIENCE, PATIENCE))
    import jax

    import jaxes

    try:
        policy = jaxes.MLP(hidden=(32,))
        algo = jaxes.es(f"playground:{task}", policy, population=16, max_steps=100, tuned=False)
    except jaxes.JaxesError as error:
        return f"| {task} | refused: {error} | | |"
    state, step = jax.jit(algo.init)(jax.random.key(0)), jax.jit(algo.step)
    steps = step(state)[1]["env_steps"].item()
    first, times = time.process_time(), []
    while sum(times) < 0.5:
        before = time.process_time()
        jax.block_until_ready(step(state))
        times.append(time.process_time() - before)
    speed = float(f"{steps / statistics.median(times):.2g}")
    return f"| {task} | {algo.engine} | {speed:,.0f} | {first:.0f} |"


def main() -> None:
    if len(sys.argv) == 2:
        with tempfile.TemporaryDirectory() as os.environ["JAXES_CACHE_DIR"]:
            print(row(sys.argv[1]))
        return
    from jaxes.envs import env_names

    for task in sys.argv[1:] or [name.partition(":")[2] for name in env_names(["playground"])]:
        if subprocess.call([sys.executable, "-m", __spec__.name, task]):
            print(f"| {task} | failed, or took over {PATIENCE} s | | |", flush=True)


if __name__ == "__main__":
    main()
