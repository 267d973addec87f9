"""FILE.py:NAME on the command line, and nowhere else."""

import json
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxes
from jaxes.cli import main
from jaxes.settings import sources
from tests.scripted import rows

TINY = "--population 4 --eval-episodes 1 --engine vmap"
TRAP = "open('sprung', 'w').close()"


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("quad.py"), tmp_path)
    (tmp_path / "trap.py").write_text(TRAP)
    (tmp_path / "broken.py").write_text("x = 1\ny = z\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("quad", None)


def refusal(line, capfd):
    capfd.readouterr()
    assert main(shlex.split(line)) == 2
    (message,) = capfd.readouterr().err.splitlines()
    return message


def follow_advice(line, capfd):
    """Run the line that the refusal of `line` gives, and return what that prints."""
    assert main(shlex.split(refusal(line, capfd).partition("run: jaxes ")[2])) == 0
    return capfd.readouterr().out


def test_every_command_asks_for_the_code_with_a_line_that_works(capfd):
    own = "quad.py:Quad --env-arg wage=100 --policy quad.py:Net"
    own += " --measure quad:effort --fitness quad.py:thrift"
    assert main(f"train {own} {TINY} --iterations 2 --out run".split()) == 0
    returns = json.loads(follow_advice("eval run --json --episodes 1", capfd))["returns"]
    assert 204 < returns[0] < 208
    assert "2 steps" in follow_advice("render run --out a.gif --width 16", capfd)
    assert "after 3 iterations" in follow_advice("resume run --iterations 3", capfd)
    follow_advice("train --config run/config.toml --out again", capfd)
    assert rows(Path("again")) == rows(Path("run"))
    assert all(-8 < row["fitness_mean"] < -4 for row in rows(Path("run")))

    assert refusal("export run --out a.onnx", capfd).endswith("a.onnx --policy quad.py:Net")
    assert refusal("train quad:Quad --init-from run", capfd).endswith("--policy quad.py:Net")
    with pytest.raises(jaxes.JaxesError, match=r"load\(run_dir, policy=...\)"):
        jaxes.load("run")
    assert 2 < jaxes.load("run", "quad.py:Net").act(np.zeros(1), ())[0] < 4
    Path("other.py").write_text("task = 'CartPole-v1'")
    wrong = refusal("eval run --policy quad.py:Net --env other.py:task", capfd)
    assert "CartPole-v1 argument 'wage'" in wrong


def test_a_run_from_python_is_taken_by_the_command_and_loads_without_its_code(capfd):
    algo = jaxes.es(sources.load("quad:task"), jaxes.MLP(hidden=()), population=4, engine="vmap")
    result = jaxes.train(algo, 1, "run", eval_episodes=1, progress=False)
    assert refusal("resume run", capfd).endswith("jaxes resume run --env FILE.py:NAME")
    assert main(["resume", "run", "--env", "quad.py:task"]) == 0
    assert tomllib.loads(Path("run/config.toml").read_text())["sources"] == ["env=quad.py:task"]

    Path("quad.py").unlink()
    jax.tree.map(np.testing.assert_array_equal, jaxes.load("run").params, result.agent.params)
    assert main(["export", "run", "--out", "a.onnx"]) == 0


@pytest.mark.parametrize(
    "config",
    [
        'env = "trap.py:task"',
        'env = "trap:task"',
        'env = "CartPole-v1"\npolicy = "trap.py:Net"',
        'env = "custom:Quad"\ncustom = ["env"]\nsources = ["env=trap.py:task"]',
        'env = "CartPole-v1"\ncustom = ["fitness"]\nsources = ["fitness=trap:g"]',
    ],
)
def test_no_file_causes_an_import(config, capfd):
    Path("run").mkdir()
    Path("run/config.toml").write_text(config)
    assert "trap" in refusal("train --config run/config.toml", capfd).partition("run: jaxes")[2]
    for line in ("resume run", "eval run", "render run --out a.gif", "export run --out a.onnx"):
        refusal(line, capfd)
    with pytest.raises(jaxes.JaxesError):
        jaxes.resume("run")
    assert not Path("sprung").exists()


MISTAKES = {
    "quad.py": "as in quad.py:task",
    "qaud.py:task": "there is no file qaud.py",
    "quad.py:tsak": "did you mean 'task'",
    "no.such:task": "No module named 'no'",
    "brx:ant": "did you mean 'brax:ant'",
    "broken.py:x": "(broken.py, line 2): NameError",
    "quad.py:needy": "add --env-arg size=VALUE",
    "quad.py:Quad --env-arg wgae=1": "did you mean 'wage'",
    "quad.py:task --env-arg wage=1": "takes no arguments",
    "quad.py:jnp": "cannot make an environment from a module",
    "quad.py:task --policy quad.py:needy": "needs the argument size",
    "quad.py:task --policy quad.py:task": "must be a flax module",
    "quad.py:task --policy quad.py:Net --hidden 4": "hidden is for the built-in policies",
}


@pytest.mark.parametrize("words", MISTAKES)
def test_one_clear_line(words, capfd):
    assert MISTAKES[words] in refusal(f"train {words}", capfd)


def test_a_file_may_have_the_name_of_an_installed_module():
    Path("random.py").write_text(Path("quad.py").read_text())
    assert jaxes.make_env("random.py:Quad", wage=3).args == {"wage": 3}
    assert hasattr(sys.modules["random"], "shuffle")
