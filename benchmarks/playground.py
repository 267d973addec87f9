"""The engine and speed of each Playground task: `python -m benchmarks.playground [TASK ...]`."""

import subprocess
import sys
import time

PATIENCE = 180  # seconds for each task


def row(task: str) -> str:
    """The engine, live steps a second, and seconds to the end of the first generation."""
    started = time.perf_counter()
    import jax

    import jaxes

    try:
        algo = jaxes.es(
            f"playground:{task}", jaxes.MLP(hidden=(32,)), population=64, max_steps=100, tuned=False
        )
    except jaxes.JaxesError as error:
        return f"| {task} | refused: {error} | | |"
    state, step = jax.jit(algo.init)(jax.random.key(0)), jax.jit(algo.step)
    steps = step(state)[1]["env_steps"].item()
    first, times = time.perf_counter() - started, []
    while sum(times) < 1:
        before = time.perf_counter()
        jax.block_until_ready(step(state))
        times.append(time.perf_counter() - before)
    return f"| {task} | {algo.engine} | {float(f'{steps / min(times):.2g}'):,.0f} | {first:.0f} |"


def main() -> None:
    if len(sys.argv) == 2:
        print(row(sys.argv[1]))
        return
    from jaxes.envs import env_names

    for task in sys.argv[1:] or [name.partition(":")[2] for name in env_names(["playground"])]:
        try:
            subprocess.run([sys.executable, "-m", __spec__.name, task], timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            print(f"| {task} | no generation within {PATIENCE} s | | |", flush=True)


if __name__ == "__main__":
    main()
