"""Values that are not finite."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxes.algorithms.ppo.scaling import absorb, typical_size
from jaxes.envs import Box
from jaxes.policies import GRU, MLP, RunningStats
from jaxes.sharding.devices import Devices
from jaxes.trees import all_finite
from tests.algorithms.ppo.probes import (
    Probe,
    after,
    assert_trees_close,
    run,
    small_ppo,
)


def learned(state):
    return state.weights, state.optimizer, state.stats, state.reward_stats


@pytest.mark.parametrize("policy", [MLP(hidden=(8,)), GRU(hidden=(8,))], ids=["mlp", "gru"])
def test_episodes_that_blow_up_are_counted_and_the_rest_are_learned_from(policy):
    def observe(state):
        blown = (state.cue < -0.8) | ((state.cue > 0.8) & (state.time == 2))
        huge = (state.cue > 0.8) & (state.time == 1)
        return jnp.stack([state.time, jnp.select([blown, huge], [jnp.nan, 1e15], state.cue)])

    def reward(state, action):
        return jnp.where(abs(state.cue) < 0.05, jnp.inf, action)

    algo = small_ppo(Probe(reward, observe, after(3)), policy, learning_rate=0.02)
    state, metrics = run(algo, 40)
    assert all_finite((learned(state), metrics))
    assert (metrics["failed"] > 0).all() and not metrics["all_failed"].any()
    assert metrics["skipped_updates"].sum() == 0
    assert metrics["return_mean"][-1] > 2.8
    assert state.stats.variance[0][0, 1] < 1e5  # 1e15 gets in where an iteration ends on it


def test_when_every_environment_fails_that_is_reported_and_nothing_changes():
    algo = small_ppo(Probe(lambda state, action: jnp.where(state.time == 3, jnp.nan, 1.0)))
    start = jax.jit(algo.init)(jax.random.key(0))
    state, metrics = jax.jit(algo.step)(start)
    assert metrics["all_failed"] and metrics["failed"] == 16
    assert np.isnan(metrics["return_mean"])
    assert_trees_close(learned(state), learned(start), rtol=0)


def test_a_gradient_that_is_not_finite_is_never_applied():
    class Kinked(nn.Module):
        @nn.compact
        def __call__(self, obs):
            return jnp.sqrt(self.param("square", nn.initializers.zeros, (1,)))

    algo = small_ppo(Probe(), critic=Kinked())
    start = jax.jit(algo.init)(jax.random.key(0))
    state, metrics = jax.jit(algo.step)(start)
    assert metrics["skipped_updates"] == 4 and metrics["all_failed"]
    assert_trees_close(learned(state)[:2], learned(start)[:2], rtol=0)


def test_constant_observations_no_reward_and_a_runaway_entropy_bonus_stay_finite():
    unbounded = Box(-np.inf, np.inf, (1,))
    env = Probe(lambda *_: 0.0, lambda state: jnp.ones(2), action_space=unbounded)
    state, metrics = run(small_ppo(env, learning_rate=0.5, entropy_weight=1e3), 100)
    assert all_finite(learned(state))
    assert metrics["skipped_updates"].sum() == metrics["failed"].sum() == 0
    np.testing.assert_allclose(state.weights.log_std, np.log(0.6) + 3, rtol=1e-6)


def test_statistics_follow_a_real_jump_in_scale_within_a_few_iterations():
    keep, signs = jnp.ones((2, 1), bool), jnp.array([[1.0], [-1.0]])
    update = jax.jit(lambda stats, x: absorb(stats, x, keep, Devices()))
    stats = update(RunningStats.empty(jnp.zeros(())), 0 * signs)
    assert typical_size(stats) == 1
    for _ in range(20):
        stats = update(stats, 1e8 * signs)
    np.testing.assert_allclose(typical_size(stats), 1e8, rtol=0.1)
