"""The command as two processes, joined by flags."""

import os
import socket
import subprocess
import sys
import time

import numpy as np
import psutil

from jaxes.cli import main
from tests.scripted import rows

TRAIN = "train Pendulum-v1 --population 6 --hidden 3 --max-steps 15 --checkpoint-seconds 0"


def start_two(words, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"localhost:{probe.getsockname()[1]}"
    command = [
        sys.executable,
        "-m",
        "jaxes",
        *words.split(),
        "--coordinator",
        address,
        "--processes",
        "2",
    ]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    # Only process 0 can see the run's folder.
    homes = [folder, folder / "other host"]
    homes[1].mkdir(exist_ok=True)
    return [
        subprocess.Popen([*command, "--process-id", str(n)], cwd=home, env=environment, **pipes)
        for n, home in enumerate(homes)
    ]


def returns(run):
    return [row["return_mean"] for row in rows(run)]


def test_a_death_stops_the_run_which_then_resumes_alone(tmp_path):
    leader, follower = start_two(f"{TRAIN} --iterations 1000000 --out run", tmp_path)
    try:
        while len(list(tmp_path.glob("run/checkpoints/0*"))) < 2:
            assert leader.poll() is None, leader.stdout.read()
            time.sleep(0.05)
        sockets = [c for p in (leader, follower) for c in psutil.Process(p.pid).net_connections()]
        listening = {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN}
        assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
        follower.kill()
        said, _ = leader.communicate(timeout=60)
    finally:
        leader.kill()
        follower.kill()
    assert leader.returncode == 2
    assert "another process of this run has died" in said
    assert "Traceback" not in said
    assert follower.communicate()[0] == ""
    assert not list((tmp_path / "other host").iterdir())

    total = str(len(returns(tmp_path / "run")) + 3)
    assert main(["resume", str(tmp_path / "run"), "--iterations", total]) == 0
    assert main([*TRAIN.split(), "--iterations", "4", "--out", str(tmp_path / "alone")]) == 0
    assert len(returns(tmp_path / "run")) == int(total)
    np.testing.assert_allclose(
        returns(tmp_path / "run")[:4], returns(tmp_path / "alone"), rtol=1e-3
    )


def test_a_run_from_one_process_resumes_on_two(tmp_path):
    ppo = "train Pendulum-v1 --algo ppo --num-envs 8 --unroll 8 --minibatches 2 --hidden 3"
    ppo += " --max-steps 6"
    for name, iterations in (("run", "2"), ("alone", "4")):
        assert main([*ppo.split(), "--iterations", iterations, "--out", str(tmp_path / name)]) == 0
    processes = start_two("resume run --iterations 4", tmp_path)
    said = [process.communicate(timeout=600)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], said
    assert "in 2 processes" in said[0] and "score" in said[0] and said[1] == ""
    np.testing.assert_allclose(returns(tmp_path / "run"), returns(tmp_path / "alone"), rtol=1e-3)


def test_a_mistake_is_told_once_and_ends_both(tmp_path):
    processes = start_two("train CartPole-v1 --population 0", tmp_path)
    said = [process.communicate(timeout=600)[0] for process in processes]
    assert [process.returncode for process in processes] == [2, 2]
    assert said == ["jaxes: error: population must be a whole number of at least 2, not 0\n", ""]
