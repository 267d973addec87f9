"""The worker processes. They start when first needed, and serve every host environment."""

import atexit
import collections
import contextlib
import functools
import itertools
import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

from jaxes.errors import JaxesError, check_count
from jaxes.host import pickling
from jaxes.host.env import HostEnv, Resets, Simulators
from jaxes.host.process import Process
from jaxes.host.worker import BEAT_SECONDS, Done, Failed, Request
from jaxes.sharding.cluster import own_cores

log = logging.getLogger(__name__)

# Gives a call's arguments. It is told whether the worker is about to make the resident anew.
Call = Callable[[bool], tuple[Any, ...]]

_ATTEMPTS = 3
_LEAST_START_SECONDS = 120  # to import and compile


def default_workers() -> int:
    """JAXES_WORKERS, or else one for each core of this process's share."""
    if asked := os.environ.get("JAXES_WORKERS"):
        check_count("JAXES_WORKERS", int(asked) if asked.isdecimal() else asked)
        return int(asked)
    return own_cores()


class Resident:
    """A callable of which each worker makes and keeps its own. It may have a `close`."""

    def __init__(self, env: HostEnv, make: Callable[[], Any]) -> None:
        self.env, self.workers = env, env.workers or default_workers()
        self.maker = pickling.dumps(make)
        self.number = next(_numbers)
        _residents[self.number] = self

    def run(self, calls: Sequence[Call], pinned: bool = False) -> list[Any]:
        """Each call's result. The next free worker takes a call; if `pinned`, they take turns."""
        with _lock:
            return _Round(self, calls, pinned).finish()


def simulators_of(env: HostEnv) -> tuple[Callable[[], Simulators], Resets]:
    """The factory of a worker's simulators. The probe runs once, in a worker, as it may crash."""
    make = functools.partial(env.simulators, env.max_steps)
    if (probe := env.probe) is None:
        return make, Resets()
    if env not in _probed:
        (_probed[env],) = Resident(env, lambda: probe).run([lambda is_new: (env.max_steps,)])
    return functools.partial(make, reuse=_probed[env].reuse), _probed[env]


@dataclass
class _Busy:
    call: int
    patience: float
    silence: float = 0


class _Round:
    """One batch of calls: hand them out, collect the answers, and replace failed workers."""

    def __init__(self, resident: Resident, calls: Sequence[Call], pinned: bool) -> None:
        self._resident, self._calls, self._pinned = resident, calls, pinned
        self._waiting = collections.deque(range(len(calls)))
        self._busy: dict[int, _Busy] = {}
        self._failures: collections.Counter[int] = collections.Counter()
        self._results: list[Any] = [None] * len(calls)

    def finish(self) -> list[Any]:
        try:
            while self._waiting or self._busy:
                self._hand_out()
                self._listen()
        finally:
            for place in self._busy:  # their answers would be taken for the next round's
                _end(place)
        return self._results

    def _hand_out(self) -> None:
        workers = self._resident.workers
        free = {place for place in range(workers) if place not in self._busy}
        given = {}
        for call in self._waiting:
            if not free:
                break
            if (place := call % workers if self._pinned else min(free)) in free:
                free.remove(place)
                given[place] = call
        for place in given.keys() - _processes.keys():  # all start before any is waited for
            _processes[place] = Process()
        for place, call in given.items():
            self._waiting.remove(call)
            self._send(place, call)

    def _send(self, place: int, call: int) -> None:
        resident, process = self._resident, _processes[place]
        is_new = resident.number not in process.residents
        patience = max(resident.env.hang_seconds, _LEAST_START_SECONDS * is_new)
        self._busy[place] = _Busy(call, patience)
        unwanted = {number for number in process.residents if number not in _residents}
        process.residents = process.residents - unwanted | {resident.number}
        source = (sys.path, resident.maker) if is_new else None
        request = Request(resident.number, source, self._calls[call](is_new), unwanted)
        with contextlib.suppress(ConnectionError):  # a dead worker is found by listening
            process.channel.send(request)

    def _listen(self) -> None:
        places = {_processes[place].channel.socket: place for place in self._busy}
        started = time.monotonic()
        ready = wait(places, BEAT_SECONDS)
        # Capped, so that a pause of the whole job (Ctrl-Z, a closed laptop) is not a hang.
        waited = min(time.monotonic() - started, BEAT_SECONDS)
        for socket, place in places.items():
            busy = self._busy[place]
            busy.silence += waited
            if socket in ready:
                busy.silence, busy.patience = 0, self._resident.env.hang_seconds
                self._receive(place)
            elif busy.silence > busy.patience:
                error = f"it made no progress for {busy.patience:g} s (see hang_seconds)"
                self._replace(place, Failed(error))

    def _receive(self, place: int) -> None:
        try:
            answer = _processes[place].channel.receive()
        except (EOFError, OSError):
            answer = Failed(_processes[place].cause_of_death())
        if isinstance(answer, Done):
            self._results[self._busy.pop(place).call] = answer.result
        elif isinstance(answer, Failed):
            self._replace(place, answer)

    def _replace(self, place: int, failure: Failed) -> None:
        call, name = self._busy.pop(place).call, self._resident.env.name
        _end(place)
        self._failures[call] += 1
        if self._failures[call] == _ATTEMPTS:
            error = JaxesError(f"{name} failed in {_ATTEMPTS} workers in a row: {failure.error}")
            error.add_note(failure.trace)
            raise error
        log.warning("a worker of %s failed, and is replaced: %s", name, failure.error)
        self._waiting.appendleft(call)


def end_workers() -> None:
    """Free the workers' memory. They start again when they are next needed."""
    with _lock:
        _end_all()


def _end_all() -> None:
    for place in list(_processes):
        _end(place)


def _end(place: int) -> None:
    if place in _processes:
        _processes.pop(place).end()


_lock = threading.RLock()
_processes: dict[int, Process] = {}
_numbers = itertools.count()
_residents: weakref.WeakValueDictionary[int, Resident] = weakref.WeakValueDictionary()
_probed: weakref.WeakKeyDictionary[HostEnv, Resets] = weakref.WeakKeyDictionary()
# Without the lock: an interrupted program may still be in a round. A fork's child has no workers.
atexit.register(_end_all)
os.register_at_fork(after_in_child=_processes.clear)
