"""The flags for clusters and for worker processes."""

import dataclasses
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from jaxes.errors import check_count
from jaxes.storage.config import Config


@dataclass(frozen=True, kw_only=True)
class WorkerArguments:
    workers: int | None = None
    """Processes that step gym and envpool simulators; by default, one for each core."""

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_count("workers", self.workers)

    def with_workers(self, config: Config) -> Config:
        return dataclasses.replace(config, setup=config.setup.with_workers(self.workers))


@dataclass(frozen=True, kw_only=True)
class ClusterArguments(WorkerArguments):
    coordinator: Annotated[str | None, "HOST:PORT"] = None
    """Process 0 of several, or auto on a TPU pod. mpirun and srun need none of these three."""
    processes: int | None = None
    """How many processes there are."""
    process_id: int | None = None
    """Which of them this is, from 0."""

    def join(self) -> Callable[[Callable[[], Any]], Any]:
        """Join the other processes, if there are any.

        The function that comes back runs another in process 0 alone, and gives all its result.
        """
        from jaxes.sharding.launch import find_launch

        place = (self.coordinator, self.processes, self.process_id)
        if not any(place) and find_launch(*place) is None:
            return lambda act: act()  # without waiting for JAX's import

        from jaxes.sharding.cluster import join_cluster
        from jaxes.sharding.messages import from_leader

        join_cluster(*place)
        return from_leader


def leave_at_once(status: int, with_traceback: bool = False) -> None:
    """Exit a cluster without JAX's wait for the other processes, which may never come."""
    if "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        if with_traceback:
            traceback.print_exc()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
