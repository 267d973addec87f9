"""An environment's metrics reach `evaluate` and the log."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.envs import Box, Env, Transition


class Terms(Env):
    """Three steps, whose reward is the sum of two terms that it reports."""

    family, name, is_custom, max_steps = "custom", "custom:Terms", True, 3
    args = {}  # noqa: RUF012
    observation_space, action_space = Box(0, 9, (1,)), Box(-1, 1, (1,))

    def reset(self, key):
        return jnp.zeros(()), jnp.ones(1)

    def step(self, key, time, action):
        terms = {"push": action[0], "time": time}
        metrics = {"reward": terms, "late": time > 0, "pair": jnp.ones(2)}
        no = jnp.bool_(False)
        return Transition(time + 1, jnp.ones(1), action[0] + time, no, no, metrics)

    def with_max_steps(self, max_steps):
        raise NotImplementedError


def algorithm(name="es", **settings):
    size = {"population": 4} if name == "es" else {"num_envs": 4, "unroll": 4, "minibatches": 1}
    return getattr(jaxes, name)(Terms(), jaxes.MLP(hidden=()), **size, **settings)


def log(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in row.items() if k != "seconds"} for row in rows]


@pytest.mark.parametrize("engine", ["vmap", "fused"])
def test_evaluate_sums_each_metric_over_each_episode(engine):
    algo = algorithm()
    result = jaxes.evaluate(algo.agent(algo.init(jax.random.key(0))), Terms(), 2, engine=engine)
    _, _, returns, _ = result
    sums = result.metrics
    np.testing.assert_allclose(sums["reward/push"] + sums["reward/time"], returns, rtol=1e-6)
    assert (sums["reward/time"].tolist(), sums["late"].tolist()) == ([3, 3], [2, 2])
    np.testing.assert_allclose(sums["pair"], np.full((2, 2), 3), rtol=1e-6)


@pytest.mark.parametrize("name", ["es", "ppo"])
def test_every_evaluation_logs_the_scalars_and_a_resume_drops_the_final_one(name, tmp_path):
    algo = algorithm(name)
    jaxes.train(algo, 1, tmp_path, eval_every=2, eval_episodes=2, progress=False)
    assert log(tmp_path)[1]["eval/late"] == 2
    jaxes.resume(tmp_path, algo, iterations=3, progress=False)
    rows = log(tmp_path)
    assert not any(key.startswith("eval") for key in rows.pop(1))
    for row in rows:
        assert (row["eval/reward/time"], row["eval/late"], "eval/pair" in row) == (3, 2, False)
        assert row["eval/reward/push"] + 3 == pytest.approx(row["eval_return"])
