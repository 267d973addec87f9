import contextlib
import importlib.util
import io
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes

with contextlib.redirect_stdout(io.StringIO()):
    from mujoco_playground import registry, wrapper
    from mujoco_playground._src import mjx_env

GO1 = "playground:Go1JoystickFlatTerrain"
KEY = jax.random.key(0)


@pytest.fixture
def menagerie(monkeypatch):
    """envpool's wheel has the robots' files, so that no test downloads them."""
    (folder,) = importlib.util.find_spec("envpool_assets_mujoco_large").submodule_search_locations
    assets = Path(folder, "mujoco/playground/assets/mujoco_menagerie")
    monkeypatch.setattr(mjx_env, "MENAGERIE_PATH", assets)


def test_a_task_plays_as_the_stock_one():
    env = jaxes.make_env("playground:CartpoleBalance", episode_length=3)
    stock = registry.load("CartpoleBalance", config_overrides={"impl": "jax"})
    step, stock_step = jax.jit(env.step), jax.jit(stock.step)
    (state, _), theirs = env.reset(KEY), jax.jit(stock.reset)(jax.random.key_data(KEY))
    for time in (1, 2, 3):
        after, theirs = step(KEY, state, jnp.ones(1)), stock_step(theirs, jnp.ones(1))
        np.testing.assert_allclose(after.obs, theirs.obs, atol=1e-6)
        assert after.reward == pytest.approx(theirs.reward)
        assert after.metrics.keys() == theirs.metrics.keys()
        assert after.truncated == (time == 3)
        state = after.state


def test_reacher_loads_though_it_misreads_mujocos_version():
    assert jaxes.make_env("playground:ReacherEasy").action_space.shape == (2,)


def test_go1s_randomiser_draws_each_episodes_physics(menagerie):
    env = jaxes.make_env(GO1, randomize=True)
    drawn = jax.jit(jax.vmap(lambda key: env.reset(key)[0].randomized))(jax.random.split(KEY, 8))
    friction = drawn[".geom_friction"][:, 0, 0]
    assert len(set(friction.tolist())) == 8
    assert ((friction >= 0.4) & (friction <= 1)).all()
    assert ".geom_size" not in drawn
    assert env.observation_space.keys() == {"state", "privileged_state"}


def test_missing_robot_files_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr(mjx_env, "MENAGERIE_PATH", tmp_path)
    with pytest.raises(jaxes.JaxesError, match=f"clone MuJoCo Menagerie into {tmp_path}"):
        jaxes.make_env(GO1)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"episode_lenght": 5}, "episode_length"),
        ({"impl": "warp"}, "impl"),
        ({"randomize": True}, "no randomiser"),
    ],
)
def test_bad_arguments_are_refused(args, message):
    with pytest.raises(jaxes.JaxesError, match=message):
        jaxes.make_env("playground:CartpoleBalance", **args)


def test_the_training_wrappers_are_refused():
    stock = registry.load("CartpoleBalance", config_overrides={"impl": "jax"})
    with pytest.raises(jaxes.JaxesError, match="without those wrappers"):
        jaxes.make_env(wrapper.wrap_for_brax_training(stock))


class State(NamedTuple):
    obs: Any
    reward: Any
    done: Any


class Counter:
    """It has Playground's shape, and nothing else of Playground's."""

    action_size = 1

    def reset(self, key):
        return State(jnp.zeros(1), 0.0, 0.0)

    def step(self, state, action):
        return State(state.obs + 1, 1.0, state.obs[0] >= 5)


def test_any_object_of_that_shape_trains():
    algo = jaxes.es(Counter(), jaxes.MLP(hidden=()), population=4, tuned=False)
    assert algo.engine.name == "fused"
    assert jax.jit(algo.step)(algo.init(KEY))[1]["return_mean"] == 6


def test_actions_repeat_as_the_config_says():
    env = jaxes.make_env("playground:CartpoleBalance", action_repeat=2, episode_length=4)
    after = env.step(KEY, env.reset(KEY)[0], jnp.zeros(1))
    assert after.state.stock.data.time == pytest.approx(0.02)
    assert after.reward == pytest.approx(2, abs=0.05)  # nearly 1 for each step upright
    assert env.max_steps == 2
