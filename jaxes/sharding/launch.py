"""Find out whether this process is one of several, from flags or its launcher's variables."""

import importlib.util
import os
import zlib
from typing import NamedTuple

import psutil

from jaxes.errors import JaxesError, check_count

LOOPBACK = "127.0.0.1"
_PORTS = range(20_000, 30_000)  # below those that the kernel hands out by itself


class Launch(NamedTuple):
    """A process's place in a cluster: the first four arguments of `jax.distributed.initialize`.

    What is None is left to JAX, which knows MPI's, SLURM's and TPU pods' addresses.
    """

    coordinator: str | None = None
    processes: int | None = None
    process_id: int | None = None
    gpus: list[int] | None = None  # numbered among those that this process can see

    @property
    def is_local(self) -> bool:
        host = (self.coordinator or "").rpartition(":")[0]
        return host.startswith("127.")


def find_launch(
    coordinator: str | None, processes: int | None, process_id: int | None
) -> Launch | None:
    """This process's place, or None if it is on its own."""
    if processes == 1 and not process_id:
        return None
    found = _from_launcher()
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
    return Launch(address, processes, process_id, found.gpus)


def detection_method(launch: Launch) -> str | None:
    """How JAX is to find process 0. With None it tries the ways that it knows."""
    if launch.coordinator is not None:
        return "deactivate"
    launcher = _launcher()
    if launcher is None or launcher is _SLURM:
        return None
    if importlib.util.find_spec("mpi4py") is not None:
        return "mpi4py"
    if launcher is _OPEN_MPI and "OMPI_MCA_orte_hnp_uri" in os.environ:  # Open MPI 4
        return "ompi"
    raise JaxesError(
        "this MPI does not say where rank 0 is; install jaxes[mpi], or give a coordinator HOST:PORT"
    )


class _Launcher(NamedTuple):
    """The environment variables in which a launcher describes a process's place."""

    size: str
    rank: str
    local_rank: str
    local_size: str = ""


_OPEN_MPI = _Launcher(
    *(f"OMPI_COMM_WORLD_{name}" for name in ("SIZE", "RANK", "LOCAL_RANK", "LOCAL_SIZE"))
)
_MPICH = _Launcher("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")  # and Intel MPI
# Not SLURM_NTASKS: a batch script has that too, though it is a single process.
_SLURM = _Launcher("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID")


def _launcher() -> _Launcher | None:
    # srun can set PMI_SIZE too, and MPICH can start its processes through srun.
    others = (_MPICH,) if _MPICH.local_size in os.environ else (_SLURM, _MPICH)
    found = next((each for each in (_OPEN_MPI, *others) if _number(each.size) > 1), None)
    return None if found is _SLURM and _in_slurm_terminal() else found


def _from_launcher() -> Launch | None:
    if (launcher := _launcher()) is None:
        return None
    size, rank, local_rank, local_size = map(_number, launcher)
    one_host = _number("SLURM_STEP_NUM_NODES") == 1 if launcher is _SLURM else local_size == size
    port = _PORTS[zlib.crc32(_job(launcher).encode()) % len(_PORTS)] if one_host else None
    return Launch(f"{LOOPBACK}:{port}" if one_host else None, size, rank, _gpus(local_rank))


def _job(launcher: _Launcher) -> str:
    """Text that the processes of one job share, and those of another job on the host do not."""
    if launcher is _SLURM:
        return f"{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"
    if launcher is _OPEN_MPI:
        return os.environ.get("PMIX_NAMESPACE", "")
    # MPICH names no job, so take the launcher's process id. A shell may stand in between.
    return next(str(p.pid) for p in psutil.Process().parents() if launcher.rank not in p.environ())


def _gpus(local_rank: int) -> list[int]:
    """One GPU for each process of a host, unless the launcher has already divided them."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
    visible = len(names.split(",")) if names else None
    if "SLURM_GPUS_PER_TASK" in os.environ and _launcher() is _SLURM:
        return list(range(visible or 1))
    return [local_rank % visible if visible else local_rank]


def _in_slurm_terminal() -> bool:
    """Whether this is the shell of `srun --pty`, whose other tasks will never run jaxes."""
    if "SLURM_PTY_PORT" not in os.environ or _number(_SLURM.rank) > 0:
        return False
    # An srun that is typed in that shell hands the variable on, but its tasks have no terminal.
    me = psutil.Process()
    return bool(me.terminal()) or not any("slurmstepd" in p.name() for p in me.parents())


def _number(variable: str) -> int:
    return int(os.environ.get(variable) or 0)
