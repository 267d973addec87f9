import contextlib
import io
import json
import os
import subprocess
import sys
import tomllib

import numpy as np
import onnxruntime
import pytest

import jaxes
from jaxes.cli import main
from jaxes.storage import checkpoints
from tests.scripted import bits, rows

SMALL = "Pendulum-v1 --population 8 --episodes 1 --hidden 4 --max-steps 15 --eval-every 3"
ARGUMENTS = "--env-arg g=5 m=1e-1 --env-arg l=2.0"


def command(line, *paths):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*line.split(), *map(str, paths)]) == 0
    return printed.getvalue()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The run's folder, which the command chose, and what it printed."""
    root = tmp_path_factory.mktemp("work")
    (root / "runs" / "Pendulum-v1-openai-es-1").mkdir(parents=True)
    with contextlib.chdir(root):
        printed = command(f"train {SMALL} {ARGUMENTS} --iterations 40")
    return root / "runs" / "Pendulum-v1-openai-es-2", printed


def test_train_says_what_it_resolved_and_ends_with_the_score_of_eval(trained):
    run, printed = trained
    for fact in ("gymnax:Pendulum-v1, g=5, m=0.1, l=2.0", "21 weights", "engine", "devices"):
        assert fact in printed
    report = json.loads(command("eval --json", run))
    assert printed.splitlines()[-1].startswith(f"score {report['return_mean']:.1f} ")

    env = jaxes.make_env("Pendulum-v1", g=5, m=0.1, l=2.0)
    expected = jaxes.evaluate(jaxes.load(run), env, max_steps=15)
    np.testing.assert_allclose(report["returns"], expected.returns, rtol=1e-5)
    assert report["return_std"] == pytest.approx(expected.return_std, rel=1e-4)


def test_the_config_repeats_the_run_and_a_short_run_is_the_start_of_a_long_one(trained, tmp_path):
    run, _ = trained
    command("train --iterations 20 --config", run / "config.toml", "--out", tmp_path / "again")
    *start, last = rows(tmp_path / "again")
    del last["eval_return"]  # the final one
    assert [*start, last] == rows(run)[:20]

    command(f"train {SMALL} {ARGUMENTS} --iterations 20 --out", tmp_path / "short")
    command("resume --iterations 40", tmp_path / "short")
    assert rows(tmp_path / "short") == rows(run)
    assert bits(tmp_path / "short") == bits(run)
    assert (tmp_path / "short" / "config.toml").read_text() == (run / "config.toml").read_text()


def test_seeds_from_another_runs_agent(trained, tmp_path):
    (tmp_path / "run.toml").write_text('env = "Pendulum-v1"\nenv_args = {g = 1.0, m = 2.0}')
    flags = "--env-arg g=3 --seeds 2 --iterations 2 --population 4 --max-steps 5 --engine vmap"
    out = tmp_path / "seeds"
    paths = ("--config", tmp_path / "run.toml", "--init-from", trained[0], "--out", out)
    printed = command(f"train {flags}", *paths)
    config = tomllib.loads((out / "seed-1" / "config.toml").read_text())
    assert (config["hidden"], config["seed"], config["env_args"]) == ([4], 1, {"g": 3, "m": 2})

    report = json.loads(command("eval --json", out))
    first, second = report["seed_means"].values()
    middle, margin = (first + second) / 2, 12.7062 * abs(first - second) / 2
    assert report["confidence_interval"] == pytest.approx([middle - margin, middle + margin])
    assert f"interval {middle - margin:.1f} to {middle + margin:.1f}" in printed
    command("plot", out, trained[0], "--out", tmp_path / "curves.svg")
    assert "2 seeds at once" in printed
    assert "2 seeds, timed 2 at once" in (tmp_path / "curves.svg").read_text()


def test_render_and_export(trained, tmp_path):
    assert "15 steps" in command("render --width 64", trained[0], "--out", tmp_path / "a.gif")
    command("export", trained[0], "--out", tmp_path / "a.onnx")
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF89a")
    assert b"action" in (tmp_path / "a.onnx").read_bytes()


def test_each_network_gets_the_keys_that_its_flag_names(tmp_path):
    env = "gym:tests.cli.cue_env:Cue-v0"
    sizes = "--num-envs 2 --unroll 4 --minibatches 1 --iterations 1 --eval-episodes 2 --workers 1"
    keys = "--policy-obs state --critic-obs privileged_cue extra"
    command(f"train {env} --algo ppo --hidden 5 {sizes} {keys} --out", tmp_path / "run")
    state = checkpoints.latest(tmp_path / "run" / "checkpoints").state
    first_layer = "['params']['Dense_0']['kernel']"
    assert state[f".weights.policy{first_layer}"].shape == (1, 5)
    assert state[f".weights.critic{first_layer}"].shape == (2 + 4, 5)

    command(f"export --env {env} --out", tmp_path / "a.onnx", tmp_path / "run")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    obs = np.float32([0.5])
    expected, _ = jaxes.load(tmp_path / "run").act({"state": obs}, ())
    np.testing.assert_allclose(session.run(None, {"obs_state": obs[None]})[0][0], expected, 1e-3)


def test_list():
    names = command("list").split()
    assert {"gymnax:CartPole-v1", "brax:ant", "openai-es", "cma-es", "ppo", "gru"} <= set(names)


@pytest.mark.parametrize(
    "line", ["--help", "train --help", "train CartPole-v1 --population 0", "eval nowhere"]
)
def test_help_and_plain_mistakes_do_not_wait_for_jax(line):
    arguments = [sys.executable, "-X", "importtime", "-m", "jaxes", *line.split()]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == (0 if "--help" in line else 2)
    imported = {entry.split("|")[-1].strip() for entry in done.stderr.splitlines()}
    assert "jaxes.cli" in imported
    assert not imported & {"jax", "numpy"}


def run_with_cache(script, folder, more_variables):
    variables = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    variables |= {"JAXES_CACHE_DIR": str(folder)} | more_variables
    return subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)


@pytest.mark.parametrize("own", [False, True])
def test_the_command_turns_the_cache_on_and_the_import_does_not(tmp_path, own):
    script = (
        "import jax, jaxes.training.loop, jaxes.cli.startup as s;"
        "print(jax.config.jax_compilation_cache_dir); s.start_jax(False);"
        "print(jax.config.jax_compilation_cache_dir)"
    )
    printed = run_with_cache(script, tmp_path, {"JAX_COMPILATION_CACHE_DIR": "own"} if own else {})
    assert printed.splitlines() == (["own", "own"] if own else ["None", str(tmp_path / "xla")])


def test_a_kill_while_the_cache_is_written_does_not_spoil_it(tmp_path):
    (cache := tmp_path / "xla").mkdir()
    for name in ("cut-cache", "whole-cache", "whole-atime"):
        (cache / name).write_bytes(b"1")
    script = (
        "import jax, jaxes.cli.startup as s; s.start_jax(False);"
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0);"
        "jax.config.update('jax_raise_persistent_cache_errors', True); jax.lax.sin(1.0)"
    )
    run_with_cache(script, tmp_path, {})
    assert {entry.name.split("-")[0] for entry in cache.glob("*-cache")} == {"jit_sin", "whole"}
