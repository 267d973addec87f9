import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import gymnasium
import jax
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import jaxes
from jaxes.cli import main
from jaxes.policies import Agent, Policy
from tests.host_envs import Walk

PPO = "--algo ppo --hidden 4 --num-envs 4 --unroll 40 --epochs 1 --minibatches 1 --max-steps 60"


@pytest.fixture(scope="module", autouse=True)
def settings_of_this_process():
    with mock.patch.dict(os.environ), mock.patch("jaxes.cli.startup.show_messages"):
        before = {name: x for name, x in jax.config.values.items() if "_cache_" in name}
        yield
        for name, value in before.items():
            if jax.config.values[name] != value:
                jax.config.update(name, value)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("host") / "run"
    words = f"train LunarLander-v3 {PPO} --iterations 4 --eval-episodes 2 --workers 1 --out {out}"
    assert main(words.split()) == 0
    return out


def untrained(env):
    policy = Policy(jaxes.make_env(env), jaxes.MLP(hidden=()))
    return Agent(policy, policy.init(jax.random.key(0)), None)


def test_a_resumed_run_logs_what_an_unbroken_one_does(run, tmp_path, capsys):
    def logged(folder):
        rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        return [row | {"seconds": 0} for row in rows]

    out = tmp_path / "run"
    assert main(f"train --config {run}/config.toml --iterations 2 --out {out}".split()) == 0
    assert main(f"resume {out} --iterations 4 --workers 2".split()) == 0
    assert "steps in 2 worker processes" in capsys.readouterr().out
    assert logged(out) == logged(run)
    assert len(logged(run)) == 5


def test_a_run_is_scored_filmed_and_exported(run, tmp_path, capsys):
    assert main(f"eval {run} --episodes 3 --json".split()) == 0
    assert len(set(json.loads(capsys.readouterr().out)["returns"])) == 3

    assert main(f"render {run} --out {tmp_path}/a.gif --max-steps 10 --width 64".split()) == 0
    assert Image.open(tmp_path / "a.gif").n_frames == 6

    assert main(f"export {run} --out {tmp_path}/a.onnx".split()) == 0
    stock = gymnasium.make("LunarLander-v3")
    obs = np.array([stock.reset(seed=seed)[0] for seed in range(8)])
    (actions,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"obs": obs})
    np.testing.assert_array_equal(actions, jax.vmap(jaxes.load(run).act)(obs, ())[0])


@pytest.mark.parametrize("name", ["gym:Breakout-v0", "envpool:BipedalWalker-v3"])
def test_other_simulators_draw_themselves(name, tmp_path):
    video = jaxes.render(untrained(name), name, tmp_path / "a.gif", max_steps=6, width=64)
    assert video.steps == 6
    assert np.ptp(np.asarray(Image.open(video.path).convert("L"))) > 50


def test_the_window_shows_the_episode_that_the_video_does(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    shown, agent = [], untrained(Walk)
    monkeypatch.setattr(
        pygame.display, "flip", lambda: shown.append(pygame.display.get_surface().get_at((0, 0)).r)
    )
    last, video = jaxes.watch(agent, Walk), jaxes.render(agent, Walk, tmp_path / "a.mp4")
    assert (last.step, last.total_reward) == (video.steps, video.total_reward)
    assert shown == list(range(10 * last.step, -1, -10))
    with pytest.raises(jaxes.JaxesError, match="draws no picture"):
        jaxes.render(agent, lambda: Walk(), tmp_path / "b.gif")


@pytest.mark.parametrize("name", ["space_invaders", "lunar_lander"])
def test_the_scripts_have_a_short_trial(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--trial"])
    monkeypatch.setenv("JAXES_WORKERS", "1")
    left = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / f"{name}.py"))
    assert left["result"].iteration == 2
    assert np.isfinite(left["score"].return_mean)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can pin a process")
def test_a_large_population_trains_on_a_single_core(tmp_path):
    """As under mpirun, which pins each rank. XLA then has one thread, and the callback holds it."""
    flags = "gym:CartPole-v1 --hidden 128 128 --population 16 --iterations 2 --max-steps 5"
    core = str(min(os.sched_getaffinity(0)))
    command = ["taskset", "-c", core, sys.executable, "-m", "jaxes", "train", *flags.split()]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
