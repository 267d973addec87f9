"""One seed's history: its progress, its log, its best agent, and their copies on disk."""

import contextlib
import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxes.envs.protocol import BaseEnv
from jaxes.errors import JaxesError
from jaxes.policies import Agent
from jaxes.storage import checkpoints, metrics
from jaxes.storage.arrays import Arrays
from jaxes.storage.checkpoints import Checkpoint, Progress, merit
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder, sync
from jaxes.storage.metrics import Row
from jaxes.storage.spaces import spaces_to_json
from jaxes.training.burst import EVAL_FITNESS, MOST_STEPS, Evaluations, Iterations, Plan

_EVALUATED = ("eval_return", EVAL_FITNESS, "eval/")  # how the keys of an evaluation begin
_RETURNS = ("return_mean", "return_max", "return_min")


class Result(NamedTuple):
    """The result of training one seed."""

    agent: Agent  # the best one
    eval_return: float | None  # on the episodes that picked it; `jaxes.evaluate` has no such bias
    seed: int
    iteration: int
    env_steps: int
    seconds: float  # without compiling
    stopped_by: str  # "iterations", "env_steps", "target_return", "time_limit" or "signal"
    folder: Path | None
    seeds_at_once: int = 1  # how many seeds trained together in those seconds
    eval_fitness: float | None = None  # beside `eval_return`, if the algorithm had a `fitness`
    last_agent: Agent | None = None  # None only for a run that ended before jaxes 0.4


class Record:
    """A seed's history, from its folder's newest checkpoint on. With no folder, it writes nothing.

    `seeds_at_once` is how many seeds train together, and so share the seconds in its log.
    """

    def __init__(
        self, config: Config, folder: RunFolder | None, seeds_at_once: int, env: BaseEnv
    ) -> None:
        self.settings, self.folder, self.seeds_at_once = config.loop, folder, seeds_at_once
        self.saved = checkpoints.latest(folder.checkpoints, set_aside=True) if folder else None
        self.progress = copy.deepcopy(self.saved.progress) if self.saved else Progress()
        self.best: Arrays = self.saved.best if self.saved else {}
        self.failed = False
        self._config, self._spaces = config, spaces_to_json(env)
        self._label = {"seeds_at_once": seeds_at_once} if seeds_at_once > 1 else {}
        self._unwritten: list[Row] = []
        self._last_row: Row | None = None

    @property
    def ending(self) -> str | None:
        """Why there is nothing more to do, if so."""
        target, recent = self.settings.target_return, self.progress.recent_returns
        if self.failed:
            return "failed"
        if target is not None and sum(x is not None and x >= target for x in recent) == 2:
            return "target_return"
        if self.progress.env_steps >= (self.settings.env_steps or math.inf):
            return "env_steps"
        is_over = self.progress.iteration >= (self.settings.iterations or math.inf)
        return "iterations" if is_over else None

    @property
    def is_saved(self) -> bool:
        return self.saved is not None and self.saved.progress.iteration == self.progress.iteration

    def plan(self, longest: int) -> Plan:
        """The next burst, of no more than `longest` iterations."""
        done, every = self.progress.iteration, self.settings.eval_every
        assert every is not None
        total, budget = self.settings.iterations, self.settings.env_steps
        count = 0 if self.ending else min(longest, total - done) if total else longest
        steps = min(max(budget - self.progress.env_steps, 0), MOST_STEPS) if budget else MOST_STEPS
        target = math.inf if self.settings.target_return is None else self.settings.target_return
        return Plan(count, every - done % every, every, target, steps)

    def rewind_log(self) -> None:
        """Make the log what an unbroken run's would be at the checkpoint."""
        if self.folder is None or (self.ending and self.is_saved):
            return
        with self._writing():
            row = metrics.cut_after(self.folder.metrics_file, self.progress.iteration)
            if row and "eval_return" in row and row["iteration"] != self.progress.evaluated_at:
                # It is the final evaluation, of a run that now goes on.
                row = {k: v for k, v in row.items() if not k.startswith(_EVALUATED)}
                metrics.replace_last(self.folder.metrics_file, row)

    def begin(self, judged: Evaluations) -> None:
        """Take the evaluation before training. Its agent competes only if another run made it."""
        if self._config.setup.init_from is not None:
            self._consider(judged)
        row = {"iteration": 0, "env_steps": 0, "seconds": 0.0} | self._label
        # It is written with the first iteration's line, so a run that fails sooner has no log.
        self._unwritten = [row | dict.fromkeys(_RETURNS) | {"failed": 0} | _logged(judged, 0)]

    def add(self, run: Iterations, judged: Evaluations, seconds: float) -> list[Row]:
        """Take this seed's part of a burst that lasted `seconds`. Gives the log's new lines."""
        self.failed |= bool(run.failed)
        if not run.done:
            return []
        rows = self._count({name: x[: run.done] for name, x in run.metrics.items()}, seconds)
        for after in np.flatnonzero(judged.made):
            row = rows[after - 1]
            row |= _logged(judged, after)
            self.progress.recent_returns = [*self.progress.recent_returns[-1:], row["eval_return"]]
            self.progress.evaluated_at = row["iteration"]
        self._consider(judged)
        rows, self._unwritten, self._last_row = self._unwritten + rows, [], rows[-1]
        if self.folder is not None:
            with self._writing():
                metrics.append(self.folder.metrics_file, rows)
        return rows

    def finish(self, state: Arrays, last: Arrays, judged: Evaluations) -> None:
        """Log the final evaluation, which is that of `state`, and save."""
        if self._last_row is not None and "eval_return" not in self._last_row:
            self._last_row |= _logged(judged, 0)
            if self.folder is not None:
                with self._writing():
                    metrics.replace_last(self.folder.metrics_file, self._last_row)
        self.save(state, last, judged)

    def save(self, state: Arrays, last: Arrays, judged: Evaluations | None) -> None:
        """Write a checkpoint of `state`, whose agent is `last`.

        With no best agent yet, it needs `judged`: that agent's evaluation.
        """
        agent, score, fitness = self.best, self.progress.best_return, self.progress.best_fitness
        if judged is not None and (not self.best or self._is_best(judged)):
            agent, (score, fitness) = judged.best, _scores(judged)
        settings, progress = self._config.fixed_values(), copy.deepcopy(self.progress)
        checkpoint = Checkpoint(
            settings, progress, state, self.best, agent, score, self._spaces, fitness, last
        )
        if self.folder is not None:
            with self._writing():
                sync(self.folder.metrics_file)
                checkpoints.save(self.folder.checkpoints, checkpoint)
        self.saved = checkpoint

    def _count(self, columns: dict[str, np.ndarray], seconds: float) -> list[Row]:
        progress, done = self.progress, len(columns["env_steps"])
        steps = progress.env_steps + np.cumsum(columns["env_steps"].astype(np.int64))
        times = progress.seconds + seconds * np.arange(1, done + 1) / done
        table = {
            "iteration": range(progress.iteration + 1, progress.iteration + done + 1),
            "env_steps": steps.tolist(),
            "seconds": times.round(6).tolist(),
        } | {name: [value] * done for name, value in self._label.items()}
        for name in (*_RETURNS, *columns):
            if name not in table:
                table[name] = [_finite(x) for x in columns[name].tolist()]
        progress.iteration += done
        progress.env_steps = int(steps[-1])
        progress.seconds += seconds
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

    def _consider(self, judged: Evaluations) -> None:
        if self._is_best(judged):
            self.best = judged.best
            self.progress.best_return, self.progress.best_fitness = _scores(judged)

    def _is_best(self, judged: Evaluations) -> bool:
        """Whether its agent is the best so far. A tie goes to the later one, and NaN never wins."""
        return float(judged.best_fitness) >= merit(
            self.progress.best_return, self.progress.best_fitness
        )

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        assert self.folder is not None
        try:
            yield
        except OSError as error:
            problem = f"cannot write to {self.folder}: {error.strerror or error}"
            if self.saved is not None:
                problem += f"; the checkpoint of iteration {self.saved.progress.iteration} is safe"
            if self.folder.whole.has_begun():
                problem += f"; once that is fixed, go on with `{self.folder.resume_command}`"
            raise JaxesError(problem) from error


def _logged(judged: Evaluations, after: int | np.integer) -> Row:
    """The log's keys for the evaluation that came `after` so many of a burst's iterations."""
    columns = {"eval_return": judged.returns} | judged.metrics
    return {name: _finite(float(column[after])) for name, column in columns.items()}


def _scores(judged: Evaluations) -> tuple[float | None, float | None]:
    """The return of its best agent, and the user's fitness if there is one."""
    fitness = judged.best_fitness if EVAL_FITNESS in judged.metrics else math.nan
    return _finite(float(judged.best_return)), _finite(float(fitness))


def _finite(value: Any) -> Any:
    """`value`, or None if it is not finite, since JSON has no NaN."""
    return value if math.isfinite(value) else None
