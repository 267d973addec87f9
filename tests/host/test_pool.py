import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import jaxes
from jaxes.host.pool import Resident, default_workers
from tests.host_envs import Walk

# No `__main__` guard, and an environment that only this script's registry knows.
SCRIPT = """
import sys, gymnasium, numpy as np, jaxes
from jaxes.host.fleet import Fleet
from tests.host_envs import Walk

class Mine(Walk):
    def _meet_trouble(self):
        print("stuck", flush=True)
        super()._meet_trouble()

gymnasium.register("Mine-v0", "__main__:Mine", kwargs={"trouble": "hold the GIL"})
fleet, everyone = Fleet(jaxes.make_env("Mine-v0", workers=1), 1), np.ones(1, bool)
fleet.reset(everyone, np.zeros(1, int))
fleet.step(everyone, np.zeros((1, 1)))
"""


class Echo:
    def __call__(self, *arrays):
        import jax

        return [2 * x for x in arrays], jax.default_backend(), os.environ["OMP_NUM_THREADS"]

    def close(self):
        pass


def test_arrays_of_any_size_go_there_and_back(monkeypatch):
    monkeypatch.setenv("JAXES_WORKERS", "2")
    resident = Resident(jaxes.make_env(Walk), Echo)
    sent = [(np.arange(size), np.ones((size, 3), np.uint8).T) for size in (0, 5, 10**6, 10**3)]
    results = resident.run([lambda is_new, arrays=arrays: arrays for arrays in sent])
    for arrays, (doubled, backend, threads) in zip(sent, results, strict=True):
        np.testing.assert_equal(doubled, [2 * x for x in arrays])
        assert (backend, threads) == ("cpu", "1")


def test_the_worker_count_is_checked(monkeypatch):
    monkeypatch.setenv("JAXES_WORKERS", "many")
    with pytest.raises(jaxes.JaxesError, match="JAXES_WORKERS must be a whole number"):
        default_workers()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stuck_worker_ends_with_its_parent_and_leaves_nothing(ending, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as parent:
        assert parent.stdout.readline() == "stuck\n"
        (worker,) = psutil.Process(parent.pid).children()
        named = [m.path for m in worker.memory_maps() if m.path.startswith("/dev/shm")]
        parent.send_signal(ending)
        assert parent.stdout.read() == ""  # the worker holds this pipe too, until it has gone
    assert not named
