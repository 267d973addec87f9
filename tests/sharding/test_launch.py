import pytest

import jaxes
from jaxes.sharding.launch import Launch, find_launch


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
    assert across == Launch(None, 8, 5, 1)
    assert not across.is_local
    assert find_launch("node1:99", None, None) == Launch("node1:99", 8, 5, 1)
    assert launched(monkeypatch, "OMPI_COMM_WORLD_", LOCAL_SIZE=8).is_local


def test_srun(monkeypatch):
    across = launched(
        monkeypatch, "SLURM_", STEP_NUM_TASKS=4, PROCID=3, LOCALID=1, STEP_NUM_NODES=2
    )
    assert across == Launch(None, 4, 3, 1)
    one_job = launched(monkeypatch, "SLURM_", STEP_NUM_NODES=1, JOB_ID=7)
    assert one_job.is_local
    assert launched(monkeypatch, "SLURM_", JOB_ID=8).coordinator != one_job.coordinator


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
