"""Check and time everything on an NVIDIA GPU: `python -m benchmarks.gpu [PART ...]`.

Each part runs in processes of its own, so this one never opens the GPU. It exits with 1 if a check
fails or a target is missed.
"""

import argparse
import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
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
HEADLINE = ("es/ant", "es/CartPole-v1")
# A score to pass within `SECONDS` of training, and the command. Ant's is evosax's published one.
SCORES = {
    "ant": (7134, "brax:ant --population 4096"),
    "go1": (27, "playground:Go1JoystickFlatTerrain --algo ppo"),
}
SECONDS = 60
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


def headline(out: Path) -> Checks:
    agreement = python("benchmarks.agreement", "CartPole-v1", "brax:ant")
    for line in subprocess.check_output(agreement, text=True).splitlines():
        env, device, error, met = json.loads(line).values()
        yield f"{env}: the kernel is within {error:.0e} of vmap, on {device}", met
    yield from compared(HEADLINE, out)


def speed(out: Path) -> Checks:
    yield from compared([*(name for name in GAINS if name not in HEADLINE), "kernel/*"], out)


def compared(names: Sequence[str], out: Path) -> Checks:
    """Each comparison has a folder of its own, and its verdict comes as soon as it ends."""
    skipped = ("--without", "jaxes, second run", "jaxes, vmap", "gymnasium, numpy, process pool")
    for name in names:
        folder = out / name.removesuffix("/*")
        if subprocess.call(python("benchmarks", name, "--out", folder, *skipped)):
            yield f"{name}: it failed", False
        else:
            yield from judged(json.loads((folder / "results.json").read_text())["comparisons"])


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


def trained(task: str, out: Path) -> Checks:
    """The log's `seconds` leaves out compiling. The score is from seeds that training never saw."""
    target, arguments = SCORES[task]
    folder = Path(tempfile.mkdtemp(prefix=f"{task}-", dir=out))
    subprocess.run(python("jaxes", "train", *arguments.split(), "--out", folder), check=True)
    seconds = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])["seconds"]
    scores = json.loads(subprocess.check_output(python("jaxes", "eval", folder, "--json")))
    text = f"{task}: {scores['return_mean']:,.1f} in {seconds:.0f} s, of {target:,} in {SECONDS} s"
    yield text, scores["return_mean"] > target and seconds <= SECONDS


PARTS: dict[str, Callable[[Path], Checks]] = {
    "headline": headline,
    "tests": tests,
    "workers": workers,
    "speed": speed,
    **{task: functools.partial(trained, task) for task in SCORES},
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results/gpu"), help="a folder")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()!r}; there are {', '.join(PARTS)}")
    probe = [sys.executable, "-c", "import jax; jax.devices('cuda')"]
    if subprocess.call(probe, stderr=subprocess.DEVNULL):
        parser.error("JAX finds no NVIDIA GPU; docs/gpu.md says what to install")
    args.out.mkdir(parents=True, exist_ok=True)
    lines = []
    for part in args.parts or PARTS:
        for text, met in PARTS[part](args.out):
            lines.append(f"{'met   ' if met else 'MISSED'} {text}")
            print(lines[-1], flush=True)
            (args.out / "checks.txt").write_text("\n".join([*lines, ""]))
    print("", *lines, sep="\n")
    sys.exit(any(line.startswith("MISSED") for line in lines))


if __name__ == "__main__":
    main()
