"""Agents of jaxes 0.1 act as they did, though new ones would read and act in other ways."""

import json
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxes
from tests.policies import stored_tasks


@pytest.fixture
def runs(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def actions_of(agent, task):
    taken = [agent.act(obs, ())[0] for obs in stored_tasks.observations(task)]
    assert all(map(task.action_space.contains, taken))
    return np.array([stored_tasks.flat(action) for action in taken])


@pytest.mark.parametrize("name", ["es", "ppo"])
def test_an_agent_acts_and_scores_as_it_did(runs, name):
    env = jaxes.make_env(stored_tasks.mixed, workers=1)
    agent, then = jaxes.load(runs / name, env=env), json.loads((runs / f"{name}.json").read_text())
    # Its act gave one vector, whose choices the worker then rounded.
    expected = np.array(then["actions"])
    expected[:, :-1] = expected[:, :-1].round()
    np.testing.assert_allclose(actions_of(agent, stored_tasks.mixed()), expected, rtol=1e-5)
    returns = jaxes.evaluate(agent, env, 4, max_steps=6).returns
    np.testing.assert_allclose(returns, then["returns"], rtol=1e-5)


@pytest.mark.parametrize("name", ["es", "ppo", "own"])
def test_its_run_resumes_with_an_algorithm_that_is_built_as_before(runs, name, caplog):
    result = jaxes.resume(runs / name, stored_tasks.algorithm(name), iterations=3, progress=False)
    assert (result.iteration, result.agent.policy.format) == (3, 1)
    assert "not exact" not in caplog.text  # the stored episodes were replayed


def test_its_statistics_keep_their_meaning_in_a_new_run(runs):
    algo = stored_tasks.algorithm("own")
    old = jaxes.load(runs / "own", stored_tasks.Own(), algo.env)
    expected = np.array(json.loads((runs / "own.json").read_text())["actions"]) + 10
    for agent in (old, algo.agent(jax.jit(algo.init)(jax.random.key(0), old))):
        np.testing.assert_array_equal(actions_of(agent, stored_tasks.shifted()), expected)
