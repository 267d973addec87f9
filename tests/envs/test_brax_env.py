import re
import sys

import jax
import jax.numpy as jnp
import pytest

import jaxes
from jaxes.envs.brax_import import envs, mjx, quietly

KEY = jax.random.key(0)


def test_the_back_end_is_spring_where_there_is_one():
    assert jaxes.make_env("inverted_pendulum").backend == "spring"
    assert jaxes.make_env("inverted_pendulum", backend="positional").backend == "positional"
    assert jaxes.make_env("swimmer").backend == "generalized"


@pytest.mark.parametrize(("repeat", "limit"), [(1, 6), (2, 3)])
def test_training_wrappers_give_their_limit_and_never_reset(repeat, limit):
    with quietly():
        env = jaxes.make_env(
            envs.create("fast", episode_length=6, action_repeat=repeat, batch_size=8)
        )
    assert env.max_steps == limit
    state, _ = env.reset(KEY)
    for step in range(1, limit + 1):
        state, obs, _, terminated, truncated, _ = env.step(KEY, state, jnp.ones(1))
        assert (terminated, truncated) == (False, step == limit)
    assert obs[1] == pytest.approx(6 * 0.02)  # the speed after six pushes


class PaysForTime(envs.Wrapper):
    def step(self, state, action):
        state = self.env.step(state, action)
        return state.replace(reward=state.info["steps"])


@pytest.mark.parametrize("repeat", [1, 2])
def test_wrappers_over_the_training_wrappers(repeat):
    def third_step(stock):
        env = jaxes.make_env(stock)
        state, _ = env.reset(KEY)
        for _ in range(3):
            state, *outcome = env.step(KEY, state, jnp.ones(1))
        return env.max_steps, float(outcome[1])

    inner = envs.create("fast", episode_length=6, action_repeat=repeat, batch_size=8)
    assert third_step(envs.training.EvalWrapper(inner)) == third_step(inner)
    assert third_step(envs.training.EvalWrapper(inner.unwrapped)) == third_step(inner.unwrapped)
    assert third_step(PaysForTime(inner)) == (6 // repeat, 3 * repeat)


def test_other_code_sees_the_libraries_own_functions():
    from brax import fluid

    jaxes.make_env("swimmer")
    assert fluid.jp is jnp
    for function in (jnp.clip, mjx.put_model, mjx.put_data, mjx.make_data):
        assert "jaxes" not in function.__module__
        assert function is getattr(sys.modules[function.__module__], function.__name__)


def test_dict_observations():
    env = jaxes.make_env("fast", obs_mode="dict_state")
    assert env.observation_space["state"].shape == env.reset(KEY)[1]["state"].shape == (2,)


def test_physics_never_runs_in_tf32():
    env = jaxes.make_env("inverted_pendulum")
    traced = str(jax.make_jaxpr(lambda key: env.step(key, env.reset(key)[0], jnp.zeros(1)))(KEY))
    precisions = re.findall(r"precision=\(?([\w.]+)", traced)
    assert len(precisions) == traced.count("dot_general") > 0
    assert set(precisions) == {"Precision.HIGHEST"}


def test_a_step_reports_the_environments_metrics():
    env = jaxes.make_env("reacher")
    after = env.step(KEY, env.reset(KEY)[0], jnp.array([0.5, -1.0]))
    assert after.metrics["reward_ctrl"] == pytest.approx(-1.25)
    assert after.reward == pytest.approx(after.metrics["reward_dist"] - 1.25)
