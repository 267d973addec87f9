"""Join other processes with `jax.distributed`."""

import contextlib
import os
import socket
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxes.errors import JaxesError
from jaxes.settings.machine import allowed_cores
from jaxes.sharding.launch import LOOPBACK, detection_method, find_launch

# JAX's own would keep the others waiting 100 and 300 seconds for a process that has died.
_TIMEOUTS: dict[str, Any] = {"heartbeat_timeout_seconds": 20, "shutdown_timeout_seconds": 30}


class _Membership:
    """This process's place in a cluster, which `join_cluster` sets."""

    alone = False  # whatever a launcher says
    sharing_cores = 1  # how many processes may run on the same cores


def join_cluster(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Under `mpirun` or `srun`, or given an address, make every process's devices one mesh.

    Call it before anything else uses JAX. A process on its own is left as it is.

    Args:
        coordinator: HOST:PORT of process 0, or "auto" for a TPU pod.
        processes: how many there are in all. 1 keeps a launcher's processes apart.
        process_id: which one this is, from 0.
    """
    launch = find_launch(coordinator, processes, process_id)
    if launch is None or jax.distributed.is_initialized():
        _Membership.alone = launch is None
        return
    # That service would take over SIGTERM, on which a run saves itself.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            *launch,
            cluster_detection_method=detection_method(launch),
            coordinator_bind_address=launch.coordinator if launch.is_local else None,
            **_TIMEOUTS,
        )
    except (RuntimeError, ValueError) as error:
        raise JaxesError(f"could not join the other processes: {error}") from None
    if launch.is_local:
        _keep_collectives_on_loopback()
    place = np.uint32(zlib.crc32(f"{socket.gethostname()} {sorted(allowed_cores())}".encode()))
    with _without_stdout():  # Gloo announces each connection
        _Membership.sharing_cores = int((multihost_utils.process_allgather(place) == place).sum())


def check_joined() -> None:
    """Refuse to train in one of a launcher's processes alone, since all would do the same work."""
    if _Membership.alone or jax.distributed.is_initialized():
        return
    if launch := find_launch(None, None, None):
        raise JaxesError(
            f"this is one of {launch.processes} processes, which would each train a copy; start "
            "the script with jaxes.join_cluster() for one run, or with "
            "jaxes.join_cluster(processes=1) for one each"
        )


def own_cores() -> int:
    """This process's share of the cores that it may run on."""
    return max(1, len(allowed_cores()) // _Membership.sharing_cores)


@contextlib.contextmanager
def _without_stdout() -> Iterator[None]:
    stdout = os.dup(1)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def _keep_collectives_on_loopback() -> None:
    """Make Gloo listen on loopback, not at the host's name. JAX has no public option for it."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax

    def make_client() -> Any:
        client: Any = distributed.global_state.client
        return xla_bridge.make_cpu_client(_jax.make_gloo_tcp_collectives(client, hostname=LOOPBACK))

    xla_bridge.register_backend_factory("cpu", make_client, fail_quietly=False)
