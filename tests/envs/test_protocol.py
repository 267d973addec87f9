"""The user's own subclass of `Env`."""

import jax.numpy as jnp
import pytest

import jaxes
from jaxes.envs.protocol import Env, Transition
from jaxes.envs.spaces import Box


class Wage(Env):
    """Each step pays 1."""

    observation_space = action_space = Box(-1, 1, (1,))
    max_steps = 5

    def reset(self, key):
        return jnp.int32(0), jnp.zeros(1)

    def step(self, key, state, action):
        time = state + 1
        return Transition(time, action, jnp.ones(()), jnp.array(False), time >= self.max_steps)


def test_a_subclass_needs_only_its_functions_spaces_and_limit(tmp_path):
    algo = jaxes.es(Wage(), jaxes.MLP(hidden=()), population=2, max_steps=3)
    assert jaxes.train(algo, 1, tmp_path / "run", progress=False).eval_return == 3
    agent = jaxes.load(tmp_path / "run")
    assert jaxes.evaluate(agent, Wage(), 2).return_mean == 5
    with pytest.raises(jaxes.JaxesError, match=r"its own env \(custom:Wage\)"):
        jaxes.resume(tmp_path / "run")
    assert jaxes.render(agent, Wage(), tmp_path / "wage.gif", max_steps=2).total_reward == 2
