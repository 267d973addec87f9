"""Repeat the table of scores in docs/scores.md: `python -m benchmarks.scores`.

Each row is a sweep over seeds, with the tuned settings. The same command goes on after a kill.
"""

import argparse
import fnmatch
import re
from pathlib import Path
from typing import NamedTuple

import jaxes
from jaxes.cli.startup import start_jax
from jaxes.outputs.comparison import Score

FIRST_SEED = 1001  # tune on lower ones, so that these stay unseen


class Row(NamedTuple):
    env: str
    algo: str
    policy: str | None = None
    seeds: int = 5  # three where a run takes over five minutes, and one where it takes forty

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.env, self.algo, self.policy)))


def rows(envs: str, algos: str, name: str = "{}", seeds: int = 5) -> list[Row]:
    return [Row(name.format(e), a, seeds=seeds) for e in envs.split() for a in algos.split()]


CLASSIC = "CartPole-v1 Acrobot-v1 MountainCar-v0 MountainCarContinuous-v0"
ROWS = [
    *rows(CLASSIC, "openai-es cma-es ppo"),
    *rows("Pendulum-v1", "openai-es ppo"),
    *rows("Catch MemoryChain", "openai-es", "{}-bsuite"),
    Row("gym:LunarLander-v3", "cma-es", "gru", seeds=3),
    *rows("gym:LunarLander-v3", "openai-es", seeds=3),
    *rows("gym:LunarLander-v3", "ppo"),
    *rows("Asterix Breakout Freeway SpaceInvaders", "openai-es ppo", "{}-MinAtar"),
    *rows("Seaquest-MinAtar", "ppo"),
    *rows("reacher inverted_pendulum inverted_double_pendulum", "ppo", "brax:{}"),
    *rows("ant hopper walker2d halfcheetah humanoid", "openai-es ppo", "brax:{}", seeds=3),
    *rows("gym:BipedalWalker-v3", "ppo", seeds=3),
    *rows("gym:BipedalWalker-v3", "cma-es", seeds=1),
    *rows("gym:SpaceInvaders-v0", "openai-es ppo", seeds=1),
]


def measure(row: Row, out: Path) -> Score:
    settings = {"algo": row.algo} | ({"policy": row.policy} if row.policy else {})
    # One after another: under one vmap, seeds that have reached their target would play on.
    grid = {"seed": range(FIRST_SEED, FIRST_SEED + row.seeds)}
    points = jaxes.sweep(row.env, grid, out / re.sub(r"[:/]", "-", row.name), **settings)
    for point in points:
        if point.error:
            raise jaxes.JaxesError(f"{point.folder} failed: {point.error}")
    (score,) = jaxes.compare([point.folder for point in points])
    return score


def line(row: Row, score: Score) -> str:
    algo = f"`{row.algo}`" + (f", `{row.policy}`" if row.policy else "")
    figures = [f"{x:,.{0 if abs(x) >= 50 else 1}f}" for x in (score.median, score.worst)]
    steps = f"{float(f'{score.env_steps / 1e6:.2g}'):,g}M"
    return f"| {' | '.join([row.env, algo, str(len(score.seed_means)), *figures, steps])} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scores", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="PATTERN", help="such as 'Pendulum-v1/*'")
    parser.add_argument("--list", action="store_true", help="print the rows' names and stop")
    parser.add_argument("--out", type=Path, default=Path("runs/scores"), help="gets the runs")
    args = parser.parse_args()

    for pattern in args.only:
        if not fnmatch.filter([row.name for row in ROWS], pattern):
            parser.error(f"no row matches {pattern!r}; --list shows their names")
    chosen = [r for r in ROWS if any(fnmatch.fnmatch(r.name, p) for p in args.only or ["*"])]
    if args.list:
        print("\n".join(row.name for row in chosen))
        return
    start_jax(x64=False)
    print("| Environment | Algorithm | Seeds | Median | Worst | Steps |\n" + "|---" * 6 + "|")
    try:
        for row in chosen:
            print(line(row, measure(row, args.out)), flush=True)
    except jaxes.JaxesError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
