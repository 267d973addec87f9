import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.algorithms.es.reference import Recorder
from jaxes.envs import Discrete
from jaxes.policies import GRU
from jaxes.rollouts import Members, make_evaluator
from tests.algorithms.es.probes import KEY, Probe, aiming, run, small_es


@dataclasses.dataclass(frozen=True, eq=False)
class Echo(Probe):
    """Its observation is the time and the last action."""

    def step(self, key, state, action):
        return super().step(key, state._replace(cue=action.astype(float)), action)


def test_references_are_spread_evenly_over_the_live_steps():
    env = aiming(max_steps=50, terminates=lambda state: state.time >= 5)
    state, _ = run(small_es(env, mutation="sm-g-sum", population=2000, references=1000), 1)
    assert state.reference.obs.shape == (1000, 1, 2)
    shares = np.bincount(np.int32(state.reference.obs[:, 0, 0])) / 1000
    np.testing.assert_allclose(shares, [0.2] * 5, atol=0.05)


def test_they_come_from_random_actions_and_then_from_play():
    algo = small_es(Echo(max_steps=40, action_space=Discrete(3)), mutation="sm-g-sum")
    agent = algo.agent(jax.jit(algo.init)(KEY))
    always_two = {"Dense_0": {"kernel": jnp.zeros((2, 3)), "bias": jnp.array([0, 0, 1e3])}}
    first = jax.jit(algo.init)(KEY, agent.replace(params={"params": always_two}))
    later, _ = jax.jit(algo.step)(first)

    def actions(state):
        time, action = np.asarray(state.reference.obs[:, 0]).T
        return set(action[time > 0])

    assert (actions(first), actions(later)) == ({0, 1, 2}, {2})


def test_failed_episodes_leave_no_reference():
    env = aiming(observe=lambda state: jnp.full(2, jnp.where(state.cue > 0, jnp.nan, state.cue)))
    state = jax.jit(small_es(env, mutation="sm-r").init)(KEY)
    assert state.reference.live.all()
    assert (state.reference.obs <= 0).all()


def test_a_recurrent_policy_gets_sequences_with_the_carry_that_they_started_from():
    env, module = aiming(max_steps=14), GRU(hidden=(2,))
    plain = small_es(env, module)
    policy, seeds = plain.policy, jax.random.split(KEY, 1)
    params = jax.jit(policy.init)(KEY)
    copies = Members.of(policy, jax.tree.map(lambda x: jnp.stack([x] * 12), params))
    evaluator = make_evaluator(env, policy, "vmap", False, {"windows": Recorder.of(policy, 100)})
    played = jax.jit(lambda: evaluator.play(copies, None, seeds))()
    alone = jax.jit(plain.evaluator.returns)(params, None, seeds)
    np.testing.assert_allclose(played.total_reward, alone[0], rtol=1e-5)

    kept = jax.tree.map(lambda x: np.asarray(x[:, 0]), played.tallies["windows"].kept)
    late = kept.obs[:, 0, 0] == 10
    assert 0 < late.sum() < 12
    np.testing.assert_array_equal(kept.live.sum(1), np.where(late, 4, 10))
    np.testing.assert_array_equal(kept.obs[~late][0, :, 0], range(10))
    np.testing.assert_array_equal(kept.obs[late][0, :4, 0], range(10, 14))
    carry, apply = plain.policy.initial_carry(), jax.jit(plain.policy.apply)
    for obs in kept.obs[~late][0]:
        _, carry = apply(params, None, obs, carry)
    np.testing.assert_allclose(kept.carry[late][0], carry, atol=1e-6)
    np.testing.assert_array_equal(kept.carry[~late], 0)
