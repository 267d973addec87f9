"""One seed's history: its progress, its best agent, and their copies on disk."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxes.errors import JaxesError
from jaxes.settings.run import LoopSettings
from jaxes.storage import checkpoints, metrics
from jaxes.storage.arrays import Arrays
from jaxes.storage.checkpoints import Checkpoint, Progress
from jaxes.storage.folder import RunFolder, sync
from jaxes.storage.metrics import Row
from jaxes.training.burst import Plan


class Record:
    """It continues from the folder's newest checkpoint. With no folder, it writes nothing."""

    def __init__(self, settings: LoopSettings, folder: RunFolder | None) -> None:
        self.settings, self.folder = settings, folder
        self.saved: Checkpoint | None = None
        self.failed = False
        if folder is not None:
            self.saved = checkpoints.latest(folder.checkpoints, set_aside=True)
        self.progress = copy.deepcopy(self.saved.progress) if self.saved else Progress()
        self.best: Arrays = self.saved.best if self.saved else {}

    @property
    def ending(self) -> str | None:
        """Why there is nothing more to do, if so."""
        target, recent = self.settings.target_return, self.progress.recent_returns
        if self.failed:
            return "failed"
        if target is not None and sum(x is not None and x >= target for x in recent) == 2:
            return "target_return"
        return "iterations" if self.progress.iteration >= self.settings.iterations else None

    @property
    def is_saved(self) -> bool:
        return self.saved is not None and self.saved.progress.iteration == self.progress.iteration

    def plan(self, longest: int) -> Plan:
        """The next chunk, of no more than `longest` iterations."""
        done, every = self.progress.iteration, self.settings.eval_every
        assert every is not None
        count = 0 if self.ending else min(longest, self.settings.iterations - done)
        target = self.settings.target_return
        return Plan(count, every - done % every, every, math.inf if target is None else target)

    def rewind_log(self) -> None:
        if self.folder is not None:
            with self._writing():
                metrics.cut_after(self.folder.metrics_file, self.progress.iteration)

    def count(self, columns: dict[str, np.ndarray], seconds: float) -> list[Row]:
        """Count iterations that took `seconds` in all, and give their lines of the log."""
        progress, done = self.progress, len(columns["env_steps"])
        steps = progress.env_steps + np.cumsum(columns["env_steps"].astype(np.int64))
        times = progress.seconds + seconds * np.arange(1, done + 1) / done
        table = {
            "iteration": range(progress.iteration + 1, progress.iteration + done + 1),
            "env_steps": steps.tolist(),
            "seconds": times.round(6).tolist(),
        }
        first = ["return_mean", "return_max", "return_min"]
        for name in dict.fromkeys([*first, *columns]):
            if name not in table:
                table[name] = [_finite(x) for x in columns[name].tolist()]
        progress.iteration += done
        progress.env_steps = int(steps[-1])
        progress.seconds += seconds
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

    def evaluated(self, mean_return: float) -> float | None:
        score = _finite(float(mean_return))
        self.progress.recent_returns = [*self.progress.recent_returns[-1:], score]
        return score

    def consider(self, agent: Arrays, mean_return: float) -> None:
        if self._is_best(score := _finite(float(mean_return))):
            self.best, self.progress.best_return = agent, score

    def log(self, rows: list[Row]) -> None:
        if self.folder is not None:
            with self._writing():
                metrics.append(self.folder.metrics_file, rows)

    def save(self, state: Arrays, agent: Arrays, mean_return: float) -> None:
        """`agent` is that of `state`, and `mean_return` its score."""
        score = _finite(float(mean_return))
        if self.best and not self._is_best(score):
            agent, score = self.best, self.progress.best_return
        checkpoint = Checkpoint(copy.deepcopy(self.progress), state, self.best, agent, score)
        if self.folder is not None:
            with self._writing():
                sync(self.folder.metrics_file)
                checkpoints.save(self.folder.checkpoints, checkpoint)
        self.saved = checkpoint

    def _is_best(self, score: float | None) -> bool:
        """A tie goes to the later agent, which has trained for longer."""
        best = self.progress.best_return
        return score is not None and (best is None or score >= best)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        assert self.folder is not None
        try:
            yield
        except OSError as error:
            problem = f"cannot write to {self.folder}: {error.strerror or error}"
            if self.saved is not None:
                problem += f"; the checkpoint of iteration {self.saved.progress.iteration} is safe"
            if self.progress.iteration:
                problem += f"; once that is fixed, go on with `{self.folder.resume_command}`"
            raise JaxesError(problem) from error


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None
