"""The training loop: advance, evaluate, log, save."""

import logging
import time
from collections.abc import Callable

import numpy as np

from jaxes.policies import Agent
from jaxes.storage.arrays import Arrays, check_shapes
from jaxes.storage.metrics import Row
from jaxes.training.burst import LONGEST_CHUNK
from jaxes.training.programs import Stepper
from jaxes.training.record import Record
from jaxes.training.stopping import Stopping
from jaxes.training.watchers import Watchers

_CHUNK_SECONDS = 0.25  # how long a signal or the progress bar waits

log = logging.getLogger(__name__)


class Loop:
    """Seeds that share one vmapped step. Each keeps its own count, and ends when it is done."""

    def __init__(
        self, steppers: Callable[[int], Stepper], records: list[Record], agent: Agent | None
    ) -> None:
        """`steppers(n)` is the algorithm after n restarts."""
        self._steppers, self._records = steppers, records
        self._seeds = [record.settings.seed for record in records]
        self._stepper = steppers(records[0].progress.restarts)
        self._states = self._first_states(agent)
        self._chunk_length = 1
        for record in records:
            record.rewind_log()
        if agent is not None:
            self._save()  # so that a resume does not need the run that the agent came from

    def run(self, watchers: Watchers, stopping: Stopping) -> None:
        saved_at = self._counted_at = time.monotonic()
        while any(record.ending is None for record in self._records):
            logged = self._advance()
            try:
                for record, rows in logged:
                    watchers.show(record, rows)
            except BaseException:
                self._save()  # the user's callback stopped, not the run
                raise
            if stopping.reason:
                break
            if time.monotonic() - saved_at >= self._records[0].settings.checkpoint_seconds:
                saved_at = time.monotonic()
                self._save_on_the_way()
        self._save()

    def _advance(self) -> list[tuple[Record, list[Row]]]:
        plans = [record.plan(self._chunk_length) for record in self._records]
        started = time.monotonic()
        run, judged = self._stepper.advance(self._states, self._seeds, plans)
        now = time.monotonic()
        self._states = run.state
        # An iteration slows as episodes lengthen, so the chunks grow only step by step.
        fitting = int(_CHUNK_SECONDS * run.done.max() / max(now - started, 1e-9))
        self._chunk_length = max(1, min(fitting, 4 * self._chunk_length, LONGEST_CHUNK))
        seconds, self._counted_at = now - self._counted_at, now

        logged = []
        for lane, record in enumerate(self._records):
            record.failed |= bool(run.failed[lane])
            if done := run.done[lane]:
                rows = record.count({k: x[lane, :done] for k, x in run.metrics.items()}, seconds)
                for after in np.flatnonzero(judged.made[lane]):
                    rows[after - 1]["eval_return"] = record.evaluated(judged.returns[lane, after])
                if judged.made[lane].any():
                    record.consider(_lane(judged.best, lane), judged.best_return[lane])
                record.log(rows)
                logged.append((record, rows))
        if run.stalled.any():
            self._restart()
        return logged

    def _restart(self) -> None:
        (record,) = self._records  # a restart changes the state's shapes, so it is never vmapped
        record.progress.restarts += 1
        log.info("the search stalled at iteration %d; restarting", record.progress.iteration)
        self._stepper = self._steppers(record.progress.restarts)
        self._states = self._stepper.init(self._seeds, record.progress.restarts, None)
        self._chunk_length, self._counted_at = 1, time.monotonic()

    def _save_on_the_way(self) -> None:
        """On a host simulator an evaluation takes seconds, so the best agent so far is kept."""
        if not self._stepper.algo.env.on_host or any(r.ending or not r.best for r in self._records):
            return self._save()
        for lane, record in enumerate(self._records):
            record.save(_lane(self._states, lane), record.best, np.nan)

    def _save(self) -> None:
        if all(record.is_saved for record in self._records):
            return
        judged = self._stepper.evaluate(self._states, self._seeds)
        for lane, record in enumerate(self._records):
            if not record.is_saved:
                agent, score = _lane(judged.best, lane), judged.best_return[lane]
                record.save(_lane(self._states, lane), agent, score)

    def _first_states(self, agent: Agent | None) -> Arrays:
        fresh: Arrays = {}
        if any(record.saved is None for record in self._records):
            fresh = self._stepper.init(self._seeds, 0, agent)
        states = []
        for lane, record in enumerate(self._records):
            states.append(_lane(fresh, lane) if record.saved is None else record.saved.state)
            check_shapes(
                states[-1],
                self._stepper.state_shapes,
                "the checkpoint does not fit the run's settings ({}); undo any edit of config.toml",
            )
        return {name: np.stack([state[name] for state in states]) for name in states[0]}


def _lane(arrays: Arrays, lane: int) -> Arrays:
    """One seed's part, on the host, where it belongs to no device."""
    return {name: np.array(np.asarray(array)[lane]) for name, array in arrays.items()}
