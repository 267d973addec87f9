"""A worker's main loop, which keeps the objects that its parent sends, and calls them."""

import contextlib
import fcntl
import gc
import os
import pickle
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import jax

from jaxes.host.channel import Channel
from jaxes.host.env import one_line

BEAT_SECONDS = 0.1


class Request(NamedTuple):
    resident: int
    source: tuple[list[str], bytes] | None  # if the worker lacks it: sys.path, and its maker
    arguments: tuple[Any, ...]
    unwanted: set[int]  # residents to drop


class Done(NamedTuple):
    result: Any


class Failed(NamedTuple):
    error: str
    trace: str = ""


_parent: Channel | None = None
_next_beat = float("inf")


def beat() -> None:
    """Tell the parent, if there is one, that work is going on."""
    global _next_beat
    if time.monotonic() > _next_beat and _parent is not None:
        _next_beat = time.monotonic() + BEAT_SECONDS
        _parent.send(None)


def serve(socket: int, memory: int, lifeline: int) -> None:
    global _parent
    for descriptor in (socket, memory, lifeline):
        os.set_inheritable(descriptor, False)  # a simulator's own child must not hold them open
    _die_with_parent(lifeline)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # a second thread only adds waiting
    gc.freeze()  # or every full collection of old simulators would walk all of JAX
    _parent = Channel(Connection(socket), memory)
    with contextlib.suppress(EOFError, ConnectionError):  # the parent has gone
        _answer(_parent)


def _answer(parent: Channel) -> None:
    global _next_beat
    residents: dict[int, Any] = {}
    while True:
        request: Request = parent.receive()
        _next_beat = time.monotonic() + BEAT_SECONDS
        try:
            for number in request.unwanted:
                getattr(residents.pop(number), "close", lambda: None)()
            if request.source is not None:
                sys.path[:], maker = request.source
                residents[request.resident] = pickle.loads(maker)()
            parent.send(Done(residents[request.resident](*request.arguments)))
        except Exception as error:
            parent.send(Failed(one_line(error), traceback.format_exc()))


def _die_with_parent(lifeline: int) -> None:
    """Only the parent holds the other end of this pipe, and it never writes."""

    def wait() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
    # On Linux the closing also sends SIGIO, which ends a worker that is stuck holding the GIL.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
