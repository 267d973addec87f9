import functools

import gymnax
import jax
import jax.numpy as jnp
import pytest
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.wrappers.compat import LegacyStepAPIWrapper
from gymnax.wrappers.purerl import GymnaxWrapper

import jaxes

KEY = jax.random.key(0)


class Discrete:
    n = 2


@struct.dataclass
class Params:
    max_timesteps: int = 4
    goal: int = 9


@struct.dataclass
class NoParams:
    pass


class Walk:
    """Like Craftax, it shares no class with gymnax. It sees the number of steps taken."""

    default_params = Params()

    @functools.partial(jax.jit, static_argnums=0)
    def step(self, key, state, action, params):
        obs, state, reward, done, info = self.step_env(key, state, action, params)
        fresh = self.reset_env(key, params)
        obs, state = jax.tree.map(lambda a, b: jnp.where(done, a, b), fresh, (obs, state))
        return obs, state, 2 * reward, done, info

    @functools.partial(jax.jit, static_argnums=0)
    def reset(self, key, params):
        return self.reset_env(key, params)

    def reset_env(self, key, params):
        return jnp.zeros(1), jnp.int32(0)

    def step_env(self, key, count, action, params):
        done = (count + 1 >= params.max_timesteps) | (count + 1 >= params.goal)
        return jnp.full(1, count + 1.0), count + 1, 1.0, done, {}

    def observation_space(self, params):
        return spaces.Box(0, 99, (1,))

    def action_space(self, params):
        return Discrete()


class Tenfold(GymnaxWrapper):
    def step(self, key, state, action, params):
        obs, state, reward, done, info = self._env.step(key, state, action, params)
        return 10 * obs, state, reward, done, info


class Untimed(environment.Environment):
    """On today's base class, with no time in its state."""

    reset_env, observation_space = Walk.reset_env, Walk.observation_space
    action_space = Walk.action_space

    def step_env(self, key, count, action, params):
        return Walk.step_env(self, key, count, action, Params(99, 6))


def episode(env):
    """Its length, return, last observation, and whether it was terminated and truncated."""
    (state, _), step, total = env.reset(KEY), jax.jit(env.step), 0
    for length in range(1, 99):
        state, obs, reward, terminated, truncated, _ = step(KEY, state, 0)
        total += float(reward)
        if terminated or truncated:
            return length, total, float(obs[0]), bool(terminated), bool(truncated)


@pytest.mark.parametrize(
    ("source", "args", "limit", "expected"),
    [
        (Walk(), {}, None, (4, 8, 4, False, True)),
        (Walk(), {}, 6, (6, 12, 6, False, True)),
        (Walk(), {"goal": 3}, None, (3, 6, 3, True, False)),
        (Tenfold(Walk()), {}, None, (4, 8, 40, False, True)),
        ((Untimed(), NoParams()), {}, None, (6, 6, 6, True, False)),
        ((Untimed(), NoParams()), {}, 2, (2, 2, 2, False, True)),
        ((Untimed(), environment.EnvParams(5)), {}, None, (5, 5, 5, False, True)),
    ],
)
def test_an_episode_ends_with_its_own_observation_and_the_right_flag(source, args, limit, expected):
    env = jaxes.make_env(source, **args)
    assert episode(env.with_max_steps(limit) if limit else env) == expected


@pytest.mark.parametrize("limit", [3, 500])
def test_old_wrappers_of_todays_environments(limit):
    stock, _ = gymnax.make("CartPole-v1")
    play = lambda source: episode(jaxes.make_env(source, max_steps_in_episode=limit))
    length, total, last, *flags = play(stock)
    assert play(LegacyStepAPIWrapper(stock)) == pytest.approx((length, total, last, *flags))
    assert play(Tenfold(stock)) == pytest.approx((length, total, 10 * last, *flags))


def test_the_users_object_still_resets_and_trains():
    stock = Walk()
    algo = jaxes.es(stock, jaxes.MLP(()), population=4, tuned=False)
    assert jax.jit(algo.step)(algo.init(KEY))[1]["return_mean"] == 8
    assert stock.step(KEY, jnp.int32(3), 0, Params())[1] == 0


def test_gymnax_wrappers_keep_their_environment_where_without_auto_reset_looks():
    stock = Walk()
    assert vars(GymnaxWrapper(stock))["_env"] is stock
