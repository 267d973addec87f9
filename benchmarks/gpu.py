"""Check and time everything on an NVIDIA GPU: `python -m benchmarks.gpu [PART ...]`.

Each part runs in processes of its own, so this one never opens the GPU. It exits with 1 if a check
fails or a target is missed.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

TESTS = [
    "tests/compiler",
    "tests/rollouts",
    "tests/algorithms",
    "tests/storage",
    "tests/training",
    "tests/outputs",
    "tests/cli",
]
# The least gain over the fastest peer, in speed or else in the time to the comparison's return.
GAINS = {
    "es/ant": 20,
    "es/humanoid-spring": 12,
    "es/CartPole-v1": 20,
    "es/scale/population-65536": 20,
    "low-rank/population-4096": 10,
    "cma/weights-3716": 20,
    "ppo/target/ant": 3,
}
ANT_SCORE, ANT_SECONDS = 7134, 60  # the score is the one that evosax publishes
Checks = Iterator[tuple[str, bool]]


def python(*arguments: str | Path) -> list[str]:
    return [sys.executable, "-m", *map(str, arguments)]


def tests(out: Path) -> Checks:
    # The tests share the card, and their references must not be computed in TF32.
    shared = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_DEFAULT_MATMUL_PRECISION": "highest"}
    status = subprocess.call(python("pytest", "-n", "8", *TESTS), env=os.environ | shared)
    yield "the tests pass", status == 0


def workers(out: Path) -> Checks:
    """A process that has GPU memory has the card's device file open."""
    flags = ("gym:CartPole-v1", "--iterations", "20", "--out", tempfile.mkdtemp(dir=out))
    run, holds = psutil.Popen(python("jaxes", "train", *flags)), {}
    while run.poll() is None:
        time.sleep(0.1)
        with contextlib.suppress(OSError, psutil.Error):  # files and processes come and go
            started = [
                child for child in run.children() if "host.worker" in "".join(child.cmdline())
            ]
            for process in (run, *started):
                files = (str(file.readlink()) for file in Path(f"/proc/{process.pid}/fd").iterdir())
                found = any(file.startswith("/dev/nvidia") for file in files)
                holds[process.pid] = holds.get(process.pid) or found
    alone = holds.pop(run.pid, False) and holds and not any(holds.values())
    yield "only the parent of the workers opens the GPU", run.returncode == 0 and bool(alone)


def speed(out: Path) -> Checks:
    skipped = ("--without", "gymnasium, numpy, process pool")
    subprocess.run(python("benchmarks", *GAINS, "kernel/*", "--out", out, *skipped), check=True)
    yield from judged(json.loads((out / "results.json").read_text())["comparisons"])


def judged(comparisons: list[dict]) -> Checks:
    for comparison in comparisons:
        if (name := comparison["name"]) not in GAINS:
            continue
        ours, *others = comparison["results"]
        key = "per_second" if comparison["target"] is None else "target_seconds"
        peers = [result[key] for result in others if result["is_peer"] and result[key]]
        if not (peers and ours[key]):
            yield f"{name}: a contender failed, or did not reach the return", False
            continue
        gain = ours[key] / max(peers) if key == "per_second" else min(peers) / ours[key]
        yield f"{name}: {gain:.1f}x, of {GAINS[name]}x", gain >= GAINS[name]


def score(out: Path) -> Checks:
    """The time limit counts compiling too, so the log says how long the training took."""
    folder = Path(tempfile.mkdtemp(prefix="ant-", dir=out))
    flags = ("--population", "4096", "--time-limit", str(3 * ANT_SECONDS), "--out", folder)
    subprocess.run(python("jaxes", "train", "brax:ant", *flags), check=True)
    seconds = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])["seconds"]
    mean = json.loads(subprocess.check_output(python("jaxes", "eval", folder, "--json")))
    met = mean["return_mean"] > ANT_SCORE and seconds <= ANT_SECONDS
    yield f"Ant: {mean['return_mean']:,.0f} in {seconds:.0f} s, of {ANT_SCORE:,} in 60 s", met


PARTS = {"tests": tests, "workers": workers, "speed": speed, "score": score}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results/gpu"), help="a folder")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()!r}; there are {', '.join(PARTS)}")
    probe = [sys.executable, "-c", "import jax; jax.devices('cuda')"]
    if subprocess.call(probe, stderr=subprocess.DEVNULL):
        parser.error("JAX finds no NVIDIA GPU; install '.[cuda,dev,bench]' on a machine with one")
    args.out.mkdir(parents=True, exist_ok=True)
    lines = []
    for part in args.parts or PARTS:
        for text, met in PARTS[part](args.out):
            lines.append(f"{'met   ' if met else 'MISSED'} {text}")
            print(lines[-1], flush=True)
    print("", *lines, sep="\n")
    sys.exit(any(line.startswith("MISSED") for line in lines))


if __name__ == "__main__":
    main()
