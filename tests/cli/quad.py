"""A user's file, with an environment, a policy and an objective."""

import jax.numpy as jnp
from flax import nnx

import jaxes


class Quad(jaxes.Env):
    """Each step pays `wage` and the action."""

    observation_space, action_space, max_steps = jaxes.Box(0, 9, (1,)), jaxes.Box(2, 4, (1,)), 2

    def __init__(self, wage=0.0):
        self.wage = wage

    def reset(self, key):
        return (), jnp.zeros(1)

    def step(self, key, state, action):
        return jaxes.Transition((), action, self.wage + action[0], False)


class Net(nnx.Linear):
    def __init__(self, env, outputs, rngs):
        super().__init__(env.observation_space.shape[0], outputs, rngs=rngs)


def effort(step):
    return step.action[0]


def thrift(episode):
    return -episode.measured


def needy(size):
    return Quad()


task = Quad(wage=1.0)
