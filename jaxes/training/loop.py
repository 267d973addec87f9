"""The training loop: advance, log, show, save."""

import logging
import time
from typing import Any

import jax
import numpy as np

from jaxes.policies import Agent
from jaxes.storage.arrays import Arrays
from jaxes.storage.metrics import Row
from jaxes.training.burst import IDLE, LONGEST_BURST, ONLY_EVALUATE, Evaluations, Iterations, Plan
from jaxes.training.programs import Programs
from jaxes.training.record import Record
from jaxes.training.stopping import Stopping
from jaxes.training.watchers import Watchers

_BURST_SECONDS = 0.25  # how long a signal or the progress bar waits

log = logging.getLogger(__name__)


class Loop:
    """The loop over seeds that share one vmapped step. Each ends when it is done."""

    def __init__(self, programs: Programs, records: list[Record], agent: Agent | None) -> None:
        """Load or make the first states, and compile. Seeds with no checkpoint start at `agent`."""
        self._programs, self._records = programs, records
        self._seeds = [record.settings.seed for record in records]
        self._burst_length = 1
        self._states = self._first_states(agent)
        is_new = [record.progress.iteration == 0 for record in records]
        judged = self._burst([ONLY_EVALUATE if new else IDLE for new in is_new])[1]
        log.info("compiled in %.1f s", programs.compile_seconds)
        for index, record in enumerate(records):
            record.rewind_log()
            if is_new[index]:
                record.begin(_of_seed(judged, index))
            if agent is not None and not record.saved:  # so a resume does not need `agent`
                record.save(*self._to_save(index, judged))
            elif record.saved and record.saved.settings is None and record.best:
                # The checkpoint cannot tell whether its best return was earned on this task.
                score = programs.score(record.best, record.settings.seed)
                record.progress.best_return = score if np.isfinite(score) else None

    def run(self, watchers: Watchers, stopping: Stopping) -> None:
        saved_at = self._counted_at = self._clock()
        while True:
            new_rows = self._advance(1 if watchers.want_agents else LONGEST_BURST)
            self._finish(everyone=bool(stopping.reason))
            try:
                watchers.show(dict(zip(self._records, new_rows, strict=True)), self._agent_now)
            except BaseException:
                self._finish(everyone=True)  # the user's callback failed, not the run
                raise
            if stopping.reason or all(record.ending for record in self._records):
                return self._finish(everyone=True)
            if self._clock() - saved_at >= self._records[0].settings.checkpoint_seconds:
                saved_at = self._clock()
                self._save()

    def _advance(self, longest: int) -> list[list[Row]]:
        started = self._clock()
        run, judged = self._burst([record.plan(self._burst_length) for record in self._records])
        now = self._clock()
        # An iteration slows as episodes lengthen, so the bursts grow only step by step.
        fitting = int(_BURST_SECONDS * run.done.max() / max(now - started, 1e-9))
        self._burst_length = max(1, min(fitting, 4 * self._burst_length, longest))
        seconds, self._counted_at = now - self._counted_at, now
        if not judged.made.any():
            judged = judged._replace(best={})  # no agent need leave the device
        return [
            record.add(_of_seed(run, index), _of_seed(judged, index), seconds)
            for index, record in enumerate(self._records)
        ]

    def _finish(self, everyone: bool) -> None:
        """Evaluate and save the seeds that have ended, or every one."""
        due = [not r.is_saved and (everyone or bool(r.ending)) for r in self._records]
        if any(due):
            judged = self._evaluate()
            for index in np.flatnonzero(due):
                self._records[index].finish(*self._to_save(index, judged))

    def _save(self) -> None:
        """Checkpoint every seed. It evaluates, which is slow, only if one has no best agent."""
        judged = None if all(record.best for record in self._records) else self._evaluate()
        for index, record in enumerate(self._records):
            if not record.is_saved:
                record.save(*self._to_save(index, judged))

    def _to_save(self, index: int | np.integer, judged: Any) -> tuple[Arrays, Arrays, Any]:
        state, judged = _of_seed((self._states, judged), index)
        return state, self._programs.agent(state), judged

    def _agent_now(self, record: Record) -> Arrays:
        index = self._records.index(record)
        return self._programs.agent({k: np.asarray(x)[index] for k, x in self._states.items()})

    def _evaluate(self) -> Evaluations:
        return self._burst([ONLY_EVALUATE] * len(self._records))[1]

    def _burst(self, plans: list[Plan]) -> tuple[Iterations, Evaluations]:
        self._states, run, judged = self._programs.advance(self._states, self._seeds, plans)
        return run, judged

    def _clock(self) -> float:
        return time.monotonic() - self._programs.compile_seconds

    def _first_states(self, agent: Agent | None) -> Arrays:
        fresh: Arrays = {}
        if any(record.saved is None for record in self._records):
            fresh = self._programs.init(self._seeds, agent)
        states = [
            record.saved.state if record.saved else _of_seed(fresh, index)
            for index, record in enumerate(self._records)
        ]
        for state in states:
            self._programs.check_fit(state)
        return jax.tree.map(lambda *arrays: np.stack(arrays), *states)


def _of_seed(tree: Any, index: int | np.integer) -> Any:
    """One seed's part of arrays [seed, ...], copied to NumPy, where it belongs to no device."""
    return jax.tree.map(lambda array: np.array(np.asarray(array)[index]), tree)
