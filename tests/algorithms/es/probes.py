"""Problems whose answers are known, for the tests of the evolution strategies."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxes.algorithms.es import es
from jaxes.envs import Box
from jaxes.policies import MLP
from tests.algorithms.ppo.probes import Probe

__all__ = ["Probe"]

KEY = jax.random.key(0)
FREE_PAIR = Box(-np.inf, np.inf, (2,))


def aiming(**changes):
    """Two steps, each paying minus the squared distance of the action from (2, -1)."""
    miss = lambda state, action: -jnp.sum((action - jnp.array([2.0, -1.0])) ** 2)
    return Probe(**{"reward": miss, "action_space": FREE_PAIR, "max_steps": 2} | changes)


AIMING = aiming()


def small_es(env=AIMING, policy=None, strategy="openai-es", **settings):
    policy = MLP(hidden=()) if policy is None else policy
    return es(
        env, policy, strategy, **{"population": 16, "engine": "vmap", "tuned": False} | settings
    )


def run(algo, generations, key=KEY):
    """The last state, and the metrics of every generation."""
    scan = lambda key: jax.lax.scan(lambda s, _: algo.step(s), algo.init(key), length=generations)
    return jax.jit(scan)(key)


class _Vector(nn.Module):
    size: int

    @nn.compact
    def __call__(self, obs):
        return obs * self.param("weights", nn.initializers.zeros, self.size).sum()


def search_of(strategy, size, **settings):
    """The strategy alone, over `size` weights."""
    return small_es(AIMING, _Vector(size), strategy, **settings).strategy


def generation(search, fitness_of, key, state):
    """One ask and tell on a function of one member: the next state, members and their fitness."""
    ask_key, tell_key = jax.random.split(key)
    population, state = search.ask(ask_key, state)
    members = population.weights(slice(None))
    fitness = jax.vmap(fitness_of)(members)
    return search.tell(tell_key, state, population, fitness), (members, fitness)


def climb(search, fitness_of, start, generations, key=KEY):
    """The last state, and every generation's members and fitness."""
    step = lambda state, key: generation(search, fitness_of, key, state)
    return jax.lax.scan(step, search.init(key, start), jax.random.split(key, generations))


def quick_climb(*arguments, jit=jax.jit):
    return jit(lambda: climb(*arguments))()


def assert_trees_close(a, b, **tolerances):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, **tolerances), a, b)


def assert_trees_equal(a, b):
    jax.tree.map(np.testing.assert_array_equal, a, b)
