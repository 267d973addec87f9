"""Real processes, really killed."""

import random
import signal
import subprocess
import sys
import time

from jaxes.cli import main
from tests.scripted import bits, rows

TRAIN = "train CartPole-v1 --population 8 --hidden 4 --max-steps 30 --checkpoint-seconds 0"


def lines(run):
    """The iterations in the log, whose first line is from before training."""
    log = run / "metrics.jsonl"
    return log.read_bytes().count(b"\n") - 1 if log.exists() else 0


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def frozen_in_a_save(run, process):
    process.send_signal(signal.SIGSTOP)
    if any(run.glob("checkpoints/.partial/*")):
        return True
    process.send_signal(signal.SIGCONT)
    return False


def test_a_run_killed_again_and_again_ends_with_the_bits_of_an_unbroken_one(tmp_path, capsys):
    run, chance = tmp_path / "killed", random.Random(0)
    words = [*TRAIN.split(), "--iterations", "100000000", "--out", run]
    for moment in ("any", "save", "any", "save", "sigterm"):
        goal = lines(run) + chance.randrange(1, 400)
        command = [sys.executable, "-m", "jaxes", *words]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_for(lambda goal=goal: lines(run) >= goal, process)
                time.sleep(chance.uniform(0, 0.1))
                if moment == "save":
                    wait_for(lambda: frozen_in_a_save(run, process), process)
                if moment == "sigterm":
                    assert main(["resume", str(run)]) == 2
                    assert "another process" in capsys.readouterr().err
                    process.terminate()
                    assert "stopped and saved" in process.communicate()[1]
                    assert process.returncode == -signal.SIGTERM
                    assert bits(run)[0].iteration == lines(run)
            finally:
                process.kill()
        words = ["resume", run]

    total = str(lines(run) + 13)
    assert main(["resume", str(run), "--iterations", total]) == 0
    whole = ["--iterations", total, "--checkpoint-seconds", "30", "--out", str(tmp_path / "whole")]
    assert main([*TRAIN.split(), *whole]) == 0
    assert rows(run) == rows(tmp_path / "whole")
    assert bits(run) == bits(tmp_path / "whole")
    assert not list(run.glob("checkpoints/*.damaged"))
