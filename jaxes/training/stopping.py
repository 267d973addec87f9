"""Reasons to stop that come from outside the search: signals and the clock."""

import signal
import threading
import time
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopping:
    """A time limit, and a context that holds Ctrl-C and SIGTERM back. A second one acts at once."""

    def __init__(self, time_limit: float | None) -> None:
        self._deadline = float("inf") if time_limit is None else time.monotonic() + time_limit
        self._handlers: dict[int, Any] = {}
        self._signal: int | None = None

    @property
    def reason(self) -> str | None:
        if self._signal is not None:
            return "signal"
        return "time_limit" if time.monotonic() >= self._deadline else None

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._hold)

    def __exit__(self, *exception: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def deliver(self) -> None:
        """Pass a held signal on to the handler that it was meant for."""
        if self._signal is not None:
            signal.raise_signal(self._signal)

    def _hold(self, number: int, frame: object) -> None:
        if self._signal is None:
            self._signal = number
        # `timeout` and `uv run` pass one signal on twice, which is not a user insisting.
        elif time.monotonic() > self._held_at + 0.5:
            self.__exit__()
            signal.raise_signal(number)
        self._held_at: float = time.monotonic()
