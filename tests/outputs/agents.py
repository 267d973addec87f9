"""Untrained agents whose weights and statistics are random, so that every part matters."""

import jax
import numpy as np

from jaxes.policies import Agent, Policy


def random_agent(env, network):
    policy, random = Policy(env, network), np.random.default_rng(0)
    params = jax.tree.map(
        lambda x: random.normal(0, 0.4, x.shape).astype(x.dtype), policy.param_shapes
    )
    stats = jax.tree.map(
        lambda x: random.uniform(0.2, 2, x.shape).astype(x.dtype),
        jax.eval_shape(policy.empty_stats),
    )
    flags = jax.tree.map(lambda x: random.random(x.shape) < 0.2, stats.flags)
    stats = stats._replace(flags=flags, floor=np.float32(0))
    return Agent(policy, *jax.device_put((params, stats)))
