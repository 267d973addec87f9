import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.wrappers.purerl import FlattenObservationWrapper

import jaxes
from jaxes.envs import Discrete
from jaxes.envs.registry import build_env
from tests.toy_envs import Clock, Panel

KEY = jax.random.key(0)


def flags(env, action, steps):
    (state, _), seen = env.reset(KEY), []
    for _ in range(steps):
        state, obs, _, terminated, truncated, _ = env.step(KEY, state, action)
        seen.append((bool(terminated), bool(truncated)))
    return seen, obs


def test_arguments_reach_the_parameters_and_the_constructor():
    assert jaxes.make_env("CartPole-v1", gravity=1.5).params.gravity == 1.5
    assert jaxes.make_env("Catch-bsuite", rows=7).observation_space.shape == (7, 5)
    stock, params = gymnax.make("CartPole-v1")
    assert jaxes.make_env((stock, params.replace(max_steps_in_episode=9))).max_steps == 9


def test_a_time_limit_is_not_a_termination_and_neither_resets():
    seen, last = flags(jaxes.make_env(Clock()).with_max_steps(2), jnp.zeros(1), 2)
    assert (seen, last[0]) == ([(False, False), (False, True)], 2)
    seen, last = flags(jaxes.make_env(Clock(), ends_after=2), jnp.zeros(1), 2)
    assert (seen, last[0]) == ([(False, False), (True, False)], 2)


def test_a_step_computes_no_reset():
    env = jaxes.make_env("CartPole-v1")
    assert "random" not in str(jax.make_jaxpr(env.step)(KEY, env.reset(KEY)[0], 0))


def test_a_wrapper_is_not_passed_by():
    env = jaxes.make_env(FlattenObservationWrapper(gymnax.make("Catch-bsuite", rows=3)[0]))
    seen, last = flags(env, 1, 2)
    assert seen[-1] == (True, False)
    assert last.shape == env.observation_space.shape == (15,)
    np.testing.assert_array_equal(last[:10], 0)  # the ball is at the bottom, not back at the top


def test_dict_spaces():
    space = jaxes.make_env(Panel()).observation_space
    assert (space["light"], space["dials"].shape) == (Discrete(3), (2, 2))


def test_a_field_that_nothing_reads_is_refused():
    with pytest.raises(jaxes.JaxesError, match=r"colour has no effect.* are max_steps.*, delay$"):
        jaxes.make_env((Delayed(), DelayedParams()), colour=3)
    jaxes.make_env((Delayed(), DelayedParams()), delay=3.0, max_steps_in_episode=5)
    assert build_env((Delayed(), DelayedParams()), {"colour": 3}).args  # for stored runs


@pytest.mark.parametrize(
    ("args", "total_mass", "polemass_length"),
    [
        ({"masscart": 100}, 100.1, 0.05),
        ({"length": 2}, 1.1, 0.2),
        ({"masspole": 3, "length": 2}, 4, 6),
        ({"masspole": 3, "total_mass": 9}, 9, 1.5),
    ],
)
def test_cartpoles_masses_and_length_take_their_whole_effect(args, total_mass, polemass_length):
    env = jaxes.make_env("CartPole-v1", **args)
    for params in (env.params, build_env(env.name, env.args).params):  # as a run stores it
        assert params.total_mass == pytest.approx(total_mass)
        assert params.polemass_length == pytest.approx(polemass_length)
    assert build_env("CartPole-v1", args).params.polemass_length == 0.05  # as older runs did


@struct.dataclass
class DelayedParams(environment.EnvParams):
    delay: float = 1.0
    colour: int = 0


@struct.dataclass
class DelayedState(environment.EnvState):
    queue: tuple
    colour: int


class Delayed(Clock):
    """`delay` reaches the reward at the fourth step; `colour` is only kept and reported."""

    def reset_env(self, key, params):
        return jnp.zeros(1), DelayedState(0, (0.0, 0.0, 0.0, params.delay), params.colour)

    def action_space(self, params):
        return spaces.Discrete(2)

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1, queue=(*state.queue[1:], 0.0))
        return jnp.zeros(1), state, state.queue[0], False, {"colour": params.colour}


def test_gymnax_keeps_its_constructors_where_jaxes_looks():
    assert callable(gymnax.registration._registry["CartPole-v1"])
