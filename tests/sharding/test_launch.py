import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

import jaxes
from jaxes.sharding import cluster
from jaxes.sharding.launch import Launch, detection_method, find_launch


def launched(monkeypatch, prefix, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(prefix + name, str(value))
    return find_launch(None, None, None)


def test_a_process_on_its_own(monkeypatch):
    assert find_launch(None, None, None) is None
    assert launched(monkeypatch, "OMPI_COMM_WORLD_", SIZE=1) is None
    assert launched(monkeypatch, "SLURM_", NTASKS=8, PROCID=0, JOB_ID=5) is None  # a batch script


def test_mpirun(monkeypatch):
    across = launched(monkeypatch, "OMPI_COMM_WORLD_", SIZE=8, RANK=5, LOCAL_RANK=1, LOCAL_SIZE=4)
    assert across == Launch(None, 8, 5, [1])
    assert not across.is_local
    assert find_launch("node1:99", None, None) == Launch("node1:99", 8, 5, [1])
    assert launched(monkeypatch, "OMPI_COMM_WORLD_", LOCAL_SIZE=8).is_local


def test_srun(monkeypatch):
    across = launched(
        monkeypatch, "SLURM_", STEP_NUM_TASKS=4, PROCID=3, LOCALID=1, STEP_NUM_NODES=2
    )
    assert across == Launch(None, 4, 3, [1])
    one_job = launched(monkeypatch, "SLURM_", STEP_NUM_NODES=1, JOB_ID=7)
    assert one_job.is_local
    assert launched(monkeypatch, "SLURM_", JOB_ID=8).coordinator != one_job.coordinator


def test_mpich_across_hosts(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    across = launched(monkeypatch, "", PMI_SIZE=8, PMI_RANK=5, MPI_LOCALRANKID=1)
    assert across == Launch(None, 8, 5, [1])
    with pytest.raises(jaxes.JaxesError, match=r"jaxes\[mpi\], or give a coordinator"):
        detection_method(across)
    assert detection_method(find_launch("node1:99", None, None)) == "deactivate"
    # It starts one helper on each host through srun.
    helpers = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 1, "MPI_LOCALNRANKS": 4}
    assert launched(monkeypatch, "", **helpers) == across


def test_mpichs_processes_on_one_host_agree_on_an_address():
    code = "from jaxes.sharding.launch import find_launch; print(find_launch(*[None] * 3)[0])"
    direct = [sys.executable, "-c", code]
    job = os.environ | {"PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}
    first, second = (
        subprocess.check_output(command, env=job | {"PMI_RANK": str(rank)}, text=True)
        for rank, command in enumerate([direct, ["sh", "-c", '"$@"; true', "sh", *direct]])
    )
    assert first == second and first.startswith("127.0.0.1:")


@pytest.mark.parametrize(
    ("variables", "gpus"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, [3]),
        ({"CUDA_VISIBLE_DEVICES": "2"}, [0]),
        ({"SLURM_GPUS_PER_TASK": 1}, [0]),
        ({"SLURM_GPUS_PER_TASK": 2, "CUDA_VISIBLE_DEVICES": "0,1"}, [0, 1]),
    ],
)
def test_a_task_takes_gpus_that_it_can_see(monkeypatch, variables, gpus):
    launched(monkeypatch, "SLURM_", STEP_NUM_TASKS=4, PROCID=3, LOCALID=3)
    assert launched(monkeypatch, "", **variables).gpus == gpus


@pytest.mark.parametrize(("terminal", "alone"), [("/dev/pts/0", True), (None, False)])
def test_the_shell_of_srun_pty_is_alone_but_an_srun_in_it_is_not(monkeypatch, terminal, alone):
    daemon = SimpleNamespace(name=lambda: "slurmstepd")
    monkeypatch.setattr(psutil.Process, "parents", lambda _: [daemon])
    monkeypatch.setattr(psutil.Process, "terminal", lambda _: terminal)
    found = launched(monkeypatch, "SLURM_", STEP_NUM_TASKS=4, PROCID=0, PTY_PORT=4000)
    assert (found is None) == alone


@pytest.mark.parametrize("size", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_script_that_has_not_joined_is_refused(monkeypatch, size):
    monkeypatch.setenv(size, "2")
    monkeypatch.setattr(cluster._Membership, "alone", False)
    with pytest.raises(jaxes.JaxesError, match=r"one of 2 processes.*join_cluster"):
        jaxes.es("CartPole-v1", jaxes.MLP(()), engine="vmap")
    jaxes.join_cluster(processes=1)
    jaxes.es("CartPole-v1", jaxes.MLP(()), engine="vmap")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("node1:99", 2, None), "all three"),
        (("node1", 2, 0), "HOST:PORT"),
        (("node1:99", 2, 2), "below 2"),
        (("node1:99", 0, 0), "at least 1"),
    ],
)
def test_wrong_flags(flags, message):
    with pytest.raises(jaxes.JaxesError, match=message):
        find_launch(*flags)
