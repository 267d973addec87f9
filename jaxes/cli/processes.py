"""The command as one of several processes."""

import argparse
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from jaxes.sharding.launch import find_launch

_FLAGS = ("coordinator", "processes", "process_id")


def add_process_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several processes (mpirun and srun need none of these)")
    group.add_argument(
        "--coordinator", metavar="HOST:PORT", help="Process 0, or auto on a TPU pod."
    )
    group.add_argument("--processes", metavar="N", type=int, help="How many there are.")
    group.add_argument("--process-id", metavar="N", type=int, help="Which one this is, from 0.")


def join_processes(flags: dict[str, Any]) -> Callable[[Callable[[], Any]], Any]:
    """Take the process flags out of `flags`, and join the others if there are any.

    The function that comes back runs another in process 0 alone, and gives all its result.
    """
    place = [flags.pop(name) for name in _FLAGS]
    if not any(place) and find_launch(*place) is None:
        return lambda act: act()

    from jaxes.sharding.cluster import join_cluster
    from jaxes.sharding.messages import from_leader

    join_cluster(*place)
    return from_leader


def leave_at_once(status: int, with_traceback: bool = False) -> None:
    """At exit JAX waits for the other processes, which after a failure may never come."""
    if "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        if with_traceback:
            traceback.print_exc()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
