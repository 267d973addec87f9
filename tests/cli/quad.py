"""A user's file, with an environment, a policy and an objective."""

import flax.linen as nn
import jax.numpy as jnp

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


class Net(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, obs):
        return nn.Dense(self.outputs)(obs)


def effort(step):
    return step.action[0]


def thrift(episode):
    return -episode.measured


def needy(size):
    return Quad()


task = Quad(wage=1.0)
