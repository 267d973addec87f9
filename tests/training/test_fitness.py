"""A search for something other than the return."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.storage import metrics
from tests.algorithms.es.probes import Probe, run, small_es
from tests.scripted import bits

# Two steps, each of which pays the action.
PAID = Probe(
    lambda state, action: action[0],
    lambda state: jnp.stack([state.time, 0.0]),
    action_space=jaxes.Box(-1, 1, (1,)),
    max_steps=2,
)


def test_the_fitness_is_raised_and_picks_the_best_agent_while_returns_stay_raw(tmp_path):
    algo = small_es(
        PAID,
        learning_rate=0.2,
        measure=lambda step: {"push": step.action[0], "seen": step.obs},
        fitness=lambda episode: episode.last_obs[0] * episode.length - episode.measured["push"],
    )
    options = {"eval_every": 4, "eval_episodes": 2, "progress": False}
    results = jaxes.train_seeds(algo, 2, 18, tmp_path / "run", **options)
    for result in results:
        _, *log = metrics.read(result.folder / "metrics.jsonl")
        for row in log:
            assert row["fitness_mean"] == pytest.approx(4 - row["return_mean"], abs=1e-5)
            assert row["measured/push"] == pytest.approx(row["return_mean"], abs=1e-5)
        judged = [row for row in log if "eval_return" in row]
        best = max(judged, key=lambda row: row["eval_fitness"])
        assert result.eval_return == best["eval_return"] == best["eval/measured/push"] < -1.9
        assert result.eval_fitness == pytest.approx(4 - result.eval_return)
    winner = max(results, key=lambda result: result.eval_fitness)
    weights = lambda agent: agent.params["params"]["Dense_0"]["kernel"]
    np.testing.assert_array_equal(weights(jaxes.load(tmp_path / "run")), weights(winner.agent))
    assert bits(winner.folder)[0].best_fitness is not None
    with pytest.raises(jaxes.JaxesError, match="its own measure, fitness"):
        jaxes.resume(tmp_path / "run")


def test_a_failed_episode_ranks_last_whatever_the_fitness_says():
    env = Probe(lambda state, action: jnp.where(action == 0, jnp.nan, 1), max_steps=1)
    _, log = run(small_es(env, sigma=9.0, fitness=lambda episode: episode.length), 1)
    assert 0 < log["failed"][0] < 16
    assert (log["fitness_max"][0], log["return_mean"][0]) == (1, 1)


def test_mistakes():
    for fitness, message in (
        ("return", "fitness must be a function"),
        (lambda episode: episode.last_obs, r"one number for one episode, not shape \(2,\)"),
        (lambda episode: -episode.measured, r"no measure given, failed \(test_fitness.py"),
    ):
        with pytest.raises(jaxes.JaxesError, match=message):
            small_es(PAID, fitness=fitness)
    with pytest.raises(jaxes.JaxesError, match="is for the evolution strategies"):
        jaxes.ppo(PAID, fitness=lambda episode: 0)
