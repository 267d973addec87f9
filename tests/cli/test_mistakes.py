"""Each ordinary mistake gets one line, with its cause and its fix, and leaves nothing behind."""

import pytest

from jaxes.cli import main

MISTAKES = {
    "trian CartPole-v1": "did you mean 'train'",
    "train": "no environment is named",
    "train cartpole": "did you mean 'CartPole-v1'",
    "train brax:antt": "did you mean 'brax:ant'",
    "train CartPole-v1 Pendulum-v1": "unrecognized arguments: Pendulum-v1",
    "train CartPole-v1 --algo cmaes2": "did you mean 'cma-es'",
    "train CartPole-v1 --algo ppo2": "did you mean 'ppo'",
    "train CartPole-v1 --policy lstm": "unknown policy 'lstm'",
    "train CartPole-v1 --policy conv": "needs an image",
    "train CartPole-v1 --channels 8": "mlp policy has no channels",
    "train CartPole-v1 --engine fast": "unknown engine 'fast'",
    "train CartPole-v1 --popsize 64": "unknown flag '--popsize'",
    "train CartPole-v1 --max_steps=5": "did you mean '--max-steps'",
    "train CartPole-v1 --population": "expected one argument",
    "train CartPole-v1 --population 0": "population must be a whole number of at least 2",
    "train CartPole-v1 --population many": "population must be a whole number",
    "train CartPole-v1 --population 33": "use 32 or 34",
    "train CartPole-v1 --iterations -5": "iterations must be a whole number of at least 1",
    "train CartPole-v1 --sigma -1e-3": "sigma must be a number above 0",
    "train CartPole-v1 --hidden 32 0": "each hidden width must be",
    "train CartPole-v1 --normalize-obs maybe": "must be true or false",
    "train CartPole-v1 --algo ppo --population 64": "not of ppo",
    "train CartPole-v1 --num-envs 64": "is a setting of ppo",
    "train CartPole-v1 --env-arg gravity": "takes KEY=VALUE",
    "train CartPole-v1 --env-arg gravty=3": "did you mean 'gravity'",
    "train CartPole-v1 --env-arg gravity=low": "must be a number",
    "train CartPole-v1 --population 2000000000": "memory",
    "train CartPole-v1 --hidden 1000000 1000000": "memory",
    "train CartPole-v1 --init-from nowhere": "no such folder",
    "train CartPole-v1 --out old": "`jaxes resume old`",
    "train CartPole-v1 --out typo.toml": "is a file",
    "train CartPole-v1 --out typo.toml/run --population 2 --engine vmap": "Not a directory",
    "train --config nowhere.toml": "No such file",
    "train --config typo.toml": "did you mean 'population'",
    "train --config broken.toml": "line 1",
    "resume nowhere": "no such folder",
    "resume old --population 8": "unknown flag",
    "eval .": "holds no config.toml",
    "eval old": "no checkpoint yet",
    "eval old --episodes 0": "episodes must be",
    "eval old --episodes x": "episodes must be a whole number",
    "eval old --workers 0": "workers must be",
    "eval old --json=yes": "--json",
    "eval old --env Pendulum-v1": "trained on CartPole-v1",
    "eval": "required: DIR",
    "plot --out a.png": "required: DIR",
    "render old": "either --out FILE or --live",
    "list all": "unrecognized arguments: all",
    "train CartPole-v1 --no-seed": "unknown flag",
    "train CartPole-v1 --seed --": "expected one argument",
    "plot old": "required: --out",
    "plot old --out nowhere/a.png": "there is no folder nowhere",
    "render old --out a.avi": ".mp4 or .gif",
    "export old --out a.pt": ".onnx",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_one_clear_line(tmp_path, monkeypatch, capfd, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "config.toml").write_text('env = "CartPole-v1"')
    (tmp_path / "typo.toml").write_text('env = "CartPole-v1"\npoplation = 8')
    (tmp_path / "broken.toml").write_text("env = CartPole-v1")
    before = set(tmp_path.rglob("*"))
    assert main(line.split()) == 2
    (message,) = capfd.readouterr().err.splitlines()
    assert MISTAKES[line] in message
    assert set(tmp_path.rglob("*")) - {tmp_path / "runs"} == before
