"""What the training loop adds to a run: `python -m benchmarks.runs`."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import psutil

import jaxes


def quick_search() -> Any:
    """A generation of about a millisecond, always with the same number of steps."""
    return jaxes.es("Pendulum-v1", jaxes.MLP(hidden=(16,)), population=256, episodes=4, tuned=False)


def help_seconds() -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "jaxes", "--help"], check=True, capture_output=True)
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(9))


def overhead(iterations: int, repeats: int, folder: Path) -> None:
    """Against one `lax.scan` of the same steps, which logs, evaluates and saves nothing."""
    algo = quick_search()
    state = algo.init(jax.random.key(0))
    scan = jax.jit(lambda s: jax.lax.scan(lambda s, _: algo.step(s), s, length=iterations))
    bare = scan.lower(state).compile()
    times: dict[str, list[float]] = {"bare scan": [], "jaxes.train": []}
    for repeat in range(repeats):
        started = time.perf_counter()
        jax.block_until_ready(bare(state))
        times["bare scan"].append(time.perf_counter() - started)
        times["jaxes.train"].append(_loop_seconds(algo, iterations, folder / f"timed-{repeat}"))
    for name, seconds in times.items():
        each = ", ".join(f"{1e3 * s / iterations:.3f}" for s in seconds)
        print(f"{name}: {each} ms a generation")
    bare_seconds, loop_seconds = map(statistics.median, times.values())
    print(f"evaluation, logging and checkpoints add {loop_seconds / bare_seconds - 1:.1%}")


def _loop_seconds(algo: Any, iterations: int, out: Path) -> float:
    """From the first iteration, when compiling is over, until the last checkpoint is written."""
    started: list[float] = []

    def note(row: dict[str, Any]) -> None:
        if not started:
            started.append(time.perf_counter() - row["seconds"])

    jaxes.train(algo, iterations, out, note)
    return time.perf_counter() - started[0]


def memory(iterations: int, folder: Path) -> None:
    def note(row: dict[str, Any]) -> None:
        if row["iteration"] % (iterations // 5) == 0 or row["iteration"] == 1000:
            resident = psutil.Process().memory_info().rss / 2**20
            print(f"after {row['iteration']:,} generations: {resident:.0f} MiB resident")

    jaxes.train(quick_search(), iterations, folder / "long", note, progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["help", "overhead", "memory"])
    parser.add_argument("--iterations", type=int, default=10_000, help="in each timed run")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "help" in arguments.parts:
            print(f"jaxes --help: {help_seconds():.2f} s")
        if "overhead" in arguments.parts:
            overhead(arguments.iterations, arguments.repeats, Path(folder))
        if "memory" in arguments.parts:
            memory(100_000, Path(folder))


if __name__ == "__main__":
    main()
