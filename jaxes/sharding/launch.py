"""Whether this process is one of several, from flags or from its launcher's environment."""

import os
import zlib
from typing import NamedTuple

from jaxes.errors import JaxesError, check_count

LOOPBACK = "127.0.0.1"
_PORTS = range(20_000, 30_000)  # below those that the kernel hands out by itself


class Launch(NamedTuple):
    """What is None is left to JAX, which knows MPI's, SLURM's and TPU pods' addresses."""

    coordinator: str | None = None
    processes: int | None = None
    process_id: int | None = None
    local_id: int | None = None  # on this host; it picks the process's GPU

    @property
    def is_local(self) -> bool:
        host = (self.coordinator or "").rpartition(":")[0]
        return host.startswith("127.")


def find_launch(
    coordinator: str | None, processes: int | None, process_id: int | None
) -> Launch | None:
    """None for a process on its own."""
    found = _from_mpirun() or _from_srun()
    if (coordinator, processes, process_id) == (None, None, None):
        return found
    if coordinator == "auto":
        return Launch()
    found = found or Launch()
    processes = found.processes if processes is None else processes
    process_id = found.process_id if process_id is None else process_id
    if coordinator is None or processes is None or process_id is None:
        raise JaxesError("coordinator, processes and process_id go together; give all three")
    host, _, port = coordinator.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise JaxesError(f"coordinator must be HOST:PORT, as in node1:29500, not {coordinator!r}")
    check_count("processes", processes)
    check_count("process_id", process_id, least=0)
    if process_id >= processes:
        raise JaxesError(f"process_id counts from 0, so it must be below {processes}")
    address = f"{LOOPBACK if host in ('localhost', '[::1]') else host}:{port}"
    return Launch(address, processes, process_id, found.local_id) if processes > 1 else None


def _from_mpirun() -> Launch | None:
    count, *ids, here = (
        int(os.environ.get(f"OMPI_COMM_WORLD_{name}", 0))
        for name in ("SIZE", "RANK", "LOCAL_RANK", "LOCAL_SIZE")
    )
    job = os.environ.get("PMIX_NAMESPACE", "")
    return (
        Launch(_local_address(job) if here == count else None, count, *ids) if count > 1 else None
    )


def _from_srun() -> Launch | None:
    # Not SLURM_NTASKS: a batch script has that too, though it is a single process.
    count, *ids, hosts = (
        int(os.environ.get(f"SLURM_{name}", 0))
        for name in ("STEP_NUM_TASKS", "PROCID", "LOCALID", "STEP_NUM_NODES")
    )
    job = f"{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"
    return Launch(_local_address(job) if hosts == 1 else None, count, *ids) if count > 1 else None


def _local_address(job: str) -> str:
    return f"{LOOPBACK}:{_PORTS[zlib.crc32(job.encode()) % len(_PORTS)]}"
