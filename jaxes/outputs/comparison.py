"""`jaxes.compare`: the scores of several runs, side by side."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxes.envs import make_env
from jaxes.envs.protocol import BaseEnv
from jaxes.errors import JaxesError, check_count
from jaxes.outputs.confidence import mean_and_margin
from jaxes.outputs.groups import Group, differences, group_runs, labels
from jaxes.rollouts import Evaluation, evaluate
from jaxes.settings.run import Setup
from jaxes.storage import checkpoints, manifests
from jaxes.storage.folder import PathLike
from jaxes.training.from_config import build_env
from jaxes.training.loading import best_agent

log = logging.getLogger(__name__)


class Score(NamedTuple):
    """The score of runs that differ only in their seed."""

    label: str
    settings: dict[str, Any]  # those that set it apart
    folders: list[str]
    seed_means: dict[int, float]  # each best agent's mean return on unseen episodes
    return_mean: float
    confidence_interval: tuple[float, float]  # 95%, Student's t
    interval_over: str  # "seeds", or "episodes" if there is one seed
    median: float
    worst: float
    env_steps: float  # this and `seconds` are means over the seeds
    seconds: float


class Comparison(list[Score]):
    """Scores that print as a table."""

    def __str__(self) -> str:
        heads = ("run", "seeds", "score", "95% interval", "median", "worst", "steps", "seconds")
        rows = [heads, *map(_cells, self)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([label.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])])
            for label, *numbers in rows
        ]
        if any(score.interval_over == "episodes" for score in self):
            lines.append("* over one agent's episodes; it says nothing of other training seeds")
        return "\n".join(lines)


def compare(
    runs: PathLike | Sequence[PathLike],
    *,
    episodes: int = 128,
    seed: int = 0,
    env: Any = None,
    policy: Any = None,
    workers: int | None = None,
) -> Comparison:
    """Score each run's best agent on the stock environment, with a row for each set of settings.

    Args:
        runs: runs' folders, or folders of runs, such as a sweep's.
        episodes: that each agent plays. All play the same ones, which no training saw.
        seed: picks those episodes.
        env: your own environment again, for the runs that had one.
        policy: likewise, your own module.
        workers: processes for gym and envpool simulators.
    """
    check_count("episodes", episodes, least=2)
    check_count("seed", seed, least=0)
    groups = _with_checkpoints(group_runs(runs))
    lacking = [part for part, own in (("env", env), ("policy", policy)) if own is None]
    for group in groups:
        group.folders[0].config.setup.check_given(lacking, "pass it to jaxes.compare again")

    envs: dict[str, BaseEnv] = {}  # runs that share one also share the program that scores them
    table = Comparison()
    for group, label, settings in zip(groups, labels(groups), differences(groups), strict=True):
        setup = group.folders[0].config.setup
        with jax.enable_x64(setup.x64):
            task = repr((setup.env, setup.env_args, setup.max_steps, setup.x64))
            if task not in envs:
                envs[task] = _env_of(setup, env, workers)
            module = policy if "policy" in setup.custom else None
            agents = (best_agent(run, module, envs[task]) for run in group.seeds.values())
            played = [evaluate(agent, envs[task], episodes, seed=seed) for agent in agents]
        table.append(_summary(group, label, settings, played))
    return table


def _with_checkpoints(groups: list[Group]) -> list[Group]:
    """`groups` without the seeds that have no agent yet, as in a sweep that is under way."""
    for group in groups:
        for seed, run in list(group.seeds.items()):
            if not manifests.newest_first(run.checkpoints):
                log.warning("%s has no checkpoint yet, so it is left out", run)
                del group.seeds[seed]
    if not any(group.seeds for group in groups):
        raise JaxesError("no run has a checkpoint yet; wait for the first, or resume the run")
    return [group for group in groups if group.seeds]


def _env_of(setup: Setup, own: Any, workers: int | None) -> BaseEnv:
    own = own if "env" in setup.custom else None
    made = own if isinstance(own, str | None) else make_env(own)
    return build_env(setup.with_workers(workers), stored=True, own=made)


def _summary(group: Group, label: str, settings: dict[str, Any], played: list[Evaluation]) -> Score:
    means = [each.return_mean for each in played]
    mean, margin = mean_and_margin(means if len(means) > 1 else played[0].returns)
    saved = [checkpoints.latest(run.checkpoints) for run in group.seeds.values()]
    spent = [(each.progress.env_steps, each.progress.seconds) for each in saved if each]
    steps, seconds = np.mean(spent, axis=0).tolist()
    return Score(
        label,
        settings,
        [str(folder) for folder in group.folders],
        dict(zip(group.seeds, means, strict=True)),
        float(mean),
        (float(mean - margin), float(mean + margin)),
        "seeds" if len(means) > 1 else "episodes",
        float(np.median(means)),
        float(np.min(means)),
        steps,
        seconds,
    )


def _cells(score: Score) -> tuple[str, ...]:
    low, high = score.confidence_interval
    # Scores near 1, as in bsuite, would all look alike with one decimal.
    digits = 1 if abs(score.return_mean) >= 10 else 3
    mark = "*" if score.interval_over == "episodes" else ""
    return (
        score.label if score.label.isprintable() else repr(score.label),
        str(len(score.seed_means)),
        f"{score.return_mean:.{digits}f}",
        f"{low:.{digits}f} to {high:.{digits}f}{mark}",
        f"{score.median:.{digits}f}",
        f"{score.worst:.{digits}f}",
        f"{score.env_steps:,.0f}",
        f"{score.seconds:,.1f}",
    )
