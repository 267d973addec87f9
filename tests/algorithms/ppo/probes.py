"""Environments so small that their values are known, so a failing test names the broken part."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.algorithms.ppo import ppo
from jaxes.algorithms.ppo.actor_critic import ActorCritic
from jaxes.envs import Box, Discrete, Env, Transition
from jaxes.policies import MLP

PAIR = Box(-np.inf, np.inf, (2,))


class State(NamedTuple):
    time: jax.Array
    cue: jax.Array  # uniform on [-1, 1), drawn for each episode
    key: jax.Array  # typed, as a user's environment may keep one


@dataclasses.dataclass(frozen=True, eq=False)
class Probe(Env):
    reward: Callable = lambda state, action: 1.0  # of the state before the step
    observe: Callable = lambda state: jnp.stack([state.time, state.cue])
    terminates: Callable = lambda state: False  # of the state after it
    max_steps: int = 1000
    observation_space: Any = PAIR
    action_space: Any = Discrete(2)  # noqa: RUF009
    name: str = "probe"
    args: dict = dataclasses.field(default_factory=dict)
    is_custom: bool = True

    def reset(self, key):
        state = State(jnp.int32(0), jax.random.uniform(key, minval=-1), key)
        return state, self.observe(state)

    def step(self, key, state, action):
        after = state._replace(time=state.time + 1)
        reward = jnp.asarray(self.reward(state, action), float)
        terminated = jnp.asarray(self.terminates(after))
        return Transition(
            after, self.observe(after), reward, terminated, after.time >= self.max_steps
        )

    def with_max_steps(self, max_steps):
        return dataclasses.replace(self, max_steps=max_steps)


def after(steps):
    return lambda state: state.time >= steps


def small_ppo(env, policy=None, **settings):
    small = {"num_envs": 16, "unroll": 8, "epochs": 2, "minibatches": 2, "engine": "vmap"}
    return ppo(
        env, MLP(hidden=(16,)) if policy is None else policy, tuned=False, **small | settings
    )


def run(algo, iterations, key=None):
    """The last state, and the metrics of every iteration."""

    def whole(key):
        return jax.lax.scan(lambda state, _: algo.step(state), algo.init(key), length=iterations)

    return jax.jit(whole)(jax.random.key(0) if key is None else key)


def values(algo, state, observations):
    actor = ActorCritic(algo.learner.networks, state.weights, state.stats)
    return jax.vmap(actor.value, (0, None))(jnp.array(observations, float), actor.initial_carry())


def all_finite(tree):
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))


def assert_trees_close(actual, expected, **tolerance):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, **tolerance), actual, expected)
