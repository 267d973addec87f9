"""The live reports of a run: the progress bar, TensorBoard and the user's callback."""

import inspect
import sys
import time
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from jaxes.envs.arguments import keyword_defaults
from jaxes.errors import JaxesError
from jaxes.policies import Agent, Policy
from jaxes.storage.arrays import Arrays
from jaxes.storage.metrics import Row
from jaxes.training.loading import to_agent
from jaxes.training.record import Record

# Of a line of the log, and perhaps of the agent after that iteration.
Callback = Callable[[Row], object] | Callable[[Row, Agent], object]


def takes_agent(callback: Any) -> bool:
    """Whether it requires a second argument. One with a default is the callback's own affair."""
    try:
        defaults = list(keyword_defaults(callback).values())
    except ValueError:  # some built-in functions have no signature
        return False
    return sum(default is inspect.Parameter.empty for default in defaults) == 2


_BAR = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}{postfix}, {remaining} left"


def with_keys(callback: Any, **keys: Any) -> Callback:
    """`callback`, with `keys` added to each line that it is given."""
    if takes_agent(callback):
        return lambda row, agent: callback(row | keys, agent)
    return lambda row: callback(row | keys)


class Watchers:
    def __init__(
        self, records: list[Record], callback: Any, progress: bool, policy: Policy
    ) -> None:
        if callback is not None and not callable(callback):
            raise JaxesError(
                f"callback must be a function of (row) or (row, agent), not {callback!r}"
            )
        self._records, self._callback, self._progress = records, callback, progress
        self.want_agents, self._policy = callback is not None and takes_agent(callback), policy
        self._bar: tqdm | None = None
        self._boards: dict[Record, Any] = {}
        self._returns: dict[Record, float] = {}

    def start(self) -> None:
        """Open the bar and the boards. Call it after compiling, which the rates leave out."""
        for record in self._records:
            if record.settings.tensorboard and record.folder and record not in self._boards:
                from tensorboardX import SummaryWriter  # slow to import, and seldom wanted

                # `purge_step` hides what an earlier process wrote after its last checkpoint.
                self._boards[record] = SummaryWriter(
                    str(record.folder.tensorboard.resolve()),
                    purge_step=record.progress.iteration + 1,
                    flush_secs=10,
                )
        if self._progress and self._bar is None:
            self._started, self._first_steps = time.monotonic(), self._env_steps()
            done, total = self._done_and_total()
            self._bar = tqdm(
                total=total,
                initial=done,
                unit_scale=self._records[0].settings.iterations is None,
                mininterval=0.2 if sys.stderr.isatty() else 10,  # a log file needs few lines
                miniters=1,
                dynamic_ncols=True,
                bar_format=_BAR,
            )

    def show(self, new_rows: dict[Record, list[Row]], agent_of: Callable[[Record], Arrays]) -> None:
        """`agent_of` gives the agent after the last of a record's rows."""
        for record, rows in new_rows.items():
            if rows and self._bar is not None:
                self._update_bar(self._bar, record, rows[-1])
            if record in self._boards:
                self._write_board(record, rows)
            if self._callback is not None:
                seed = {"seed": record.settings.seed} if len(self._records) > 1 else {}
                for row in rows:
                    if row["iteration"]:  # line 0 is the evaluation before training
                        agent = (
                            [to_agent(agent_of(record), self._policy)] if self.want_agents else []
                        )
                        self._callback(row | seed, *agent)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        for board in self._boards.values():
            board.close()

    def _update_bar(self, bar: tqdm, record: Record, row: Row) -> None:
        if row["return_mean"] is not None:
            self._returns[record] = row["return_mean"]
        returns = self._returns.values()
        mean = f"{sum(returns) / len(returns):,.1f}" if returns else "none yet"
        rate = (self._env_steps() - self._first_steps) / (time.monotonic() - self._started)
        bar.set_postfix_str(f"return {mean}, {tqdm.format_sizeof(rate)} steps/s", refresh=False)
        bar.update(self._done_and_total()[0] - bar.n)

    def _write_board(self, record: Record, rows: list[Row]) -> None:
        for row in rows:
            for name, value in row.items():
                if name != "iteration" and value is not None:
                    self._boards[record].add_scalar(name, float(value), row["iteration"])

    def _done_and_total(self) -> tuple[int, int]:
        """In iterations, or in steps for a run whose only length is a budget of those."""
        loop = self._records[0].settings
        length = loop.iterations or loop.env_steps or 0
        counts = (r.progress for r in self._records)
        done = sum(min(c.iteration if loop.iterations else c.env_steps, length) for c in counts)
        return done, length * len(self._records)

    def _env_steps(self) -> int:
        return sum(record.progress.env_steps for record in self._records)
