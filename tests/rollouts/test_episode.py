import collections

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.policies import Policy
from jaxes.rollouts import Members, make_evaluator
from jaxes.rollouts.tallies import ObservationMoments
from tests.toy_envs import Clock, Fuse, Lottery, Panel

KEY = jax.random.key(0)
engines = pytest.mark.parametrize("engine", ["fused", "vmap"])


class Constant(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return self.param("output", nn.initializers.zeros, (1,))


class Counter(nn.Module):
    """Outputs its weight times the steps taken so far."""

    def initial_carry(self):
        return jnp.zeros(1)

    @nn.compact
    def __call__(self, obs, carry):
        return self.param("output", nn.initializers.zeros, (1,)) * carry, carry + 1


def acting(*actions):
    return {"params": {"output": jnp.arctanh(jnp.array(actions))[:, None]}}


@engines
@pytest.mark.parametrize(("max_steps", "length"), [(None, 10), (1, 1), (7, 7), (25, 25)])
def test_the_horizon_is_exact(engine, max_steps, length):
    played = jaxes.rollout(
        Clock(), Constant(), acting(0.0, 0.5), KEY, max_steps=max_steps, engine=engine
    )
    np.testing.assert_array_equal(played.lengths, [[length], [length]])
    np.testing.assert_allclose(played.returns, [[length], [1.5 * length]], rtol=1e-6)
    np.testing.assert_array_equal(played.last_obs[..., 0], played.lengths)


@engines
def test_nothing_counts_after_the_end(engine):
    env = jaxes.make_env(Fuse())
    policy = Policy(env, Constant())
    lengths = np.random.default_rng(0).integers(1, 11, 100)
    evaluator = make_evaluator(env, policy, engine, True, {"moments": ObservationMoments(policy)})
    params = acting(*(lengths - 0.5) / 10)
    played = evaluator.play(Members.of(policy, params), policy.empty_stats(), KEY[None])
    np.testing.assert_array_equal(played.length[:, 0], lengths)
    np.testing.assert_array_equal(played.total_reward[:, 0], lengths)
    np.testing.assert_array_equal(played.last_obs[:, 0, 0], lengths)

    seen = np.concatenate([np.arange(n) for n in lengths])
    stats = policy.empty_stats().update(played.tallies["moments"].pooled(jnp.ones((100, 1), bool)))
    assert stats.samples[0] == len(seen)
    np.testing.assert_allclose(stats.mean[0][0, 0], seen.mean(), rtol=1e-6)
    np.testing.assert_allclose(stats.variance[0][0, 0], seen.var(), rtol=1e-6)


def test_the_loop_stops_when_the_last_episode_has_ended():
    steps = []

    class Counted(Fuse):
        def reward(self, state, action, key):
            jax.debug.callback(steps.append, state.time)
            return 1.0

    jax.block_until_ready(
        jaxes.rollout(Counted(), Constant(), acting(0.05, 0.25), KEY, max_steps=999)
    )
    jax.effects_barrier()
    assert max(steps) == 3
    assert len(steps) <= 6


@engines
def test_memory_does_not_grow_with_the_horizon(engine):
    def memory(max_steps):
        def run(params):
            return jaxes.rollout(
                Clock(), Constant(), params, KEY, max_steps=max_steps, engine=engine
            )

        return jax.jit(run).lower(acting(0.1, 0.2)).compile().memory_analysis().temp_size_in_bytes

    assert memory(10**9) == memory(10)


@engines
def test_the_carry_runs_through_an_episode_and_starts_afresh(engine):
    params = {"params": {"output": jnp.array([[0.1], [-0.2]])}}
    played = jaxes.rollout(Clock(), Counter(), params, KEY, episodes=2, engine=engine)
    expected = (1 + np.tanh(np.outer([0.1, -0.2], np.arange(10)))).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(played.returns, np.tile(expected, 2), rtol=1e-5)


@engines
def test_members_share_seeds_and_episodes_do_not(engine):
    played = jaxes.rollout(
        Lottery(), Constant(), acting(0.0, 0.3, 0.6), KEY, episodes=50, max_steps=300, engine=engine
    )
    for luck in (played.returns, played.last_obs[..., 1]):
        assert (luck == luck[0]).all()
        assert len(set(luck[0].tolist())) == 50
    # 300 independent uniform rewards have a standard deviation of 5; one repeated would have 87.
    assert 3 < played.returns[0].std() < 7


@engines
def test_a_nan_ends_its_own_episode_alone(engine):
    played = jaxes.rollout(Clock(), Constant(), acting(0.5, np.nan, 0.0), KEY, engine=engine)
    np.testing.assert_allclose(played.returns[:, 0], [15, np.nan, 10], rtol=1e-6)
    np.testing.assert_array_equal(played.lengths[:, 0], [10, 1, 10])


@engines
def test_dict_observations_and_discrete_actions(engine):
    # The flattened observation is four dials, then the light as one-hot.
    layer = {"kernel": jnp.eye(7, 3, -4)[None], "bias": jnp.zeros((1, 3))}
    played = jaxes.rollout(
        Panel(), jaxes.MLP(()), {"params": {"Dense_0": layer}}, KEY, engine=engine
    )
    assert played.returns[0, 0] == 10
    assert played.last_obs["dials"].shape == (1, 1, 2, 2)


@engines
def test_float64(engine):
    with jax.enable_x64():
        played = jaxes.rollout(
            Clock(), Counter(), {"params": {"output": jnp.array([[0.1]])}}, KEY, engine=engine
        )
    assert played.returns.dtype == np.float64
    np.testing.assert_allclose(
        played.returns[0, 0], (1 + np.tanh(0.1 * np.arange(10))).sum(), rtol=1e-7
    )


def test_returns_are_those_of_a_plain_loop_on_the_stock_environment():
    env, module = jaxes.make_env("Pendulum-v1"), jaxes.MLP((24, 24))
    params = jaxes.init_params(env, module, KEY)
    played = jaxes.rollout(env, module, jax.tree.map(lambda x: x[None], params), KEY, max_steps=30)

    agent, total = jaxes.Agent(Policy(env, module), params, None), 0.0
    obs, state = env.stock.reset(jax.random.split(jax.random.split(KEY, 1)[0])[0])
    for _ in range(30):
        action, _ = agent.act(obs, agent.initial_carry())
        obs, state, reward, *_ = env.stock.step(KEY, state, action)
        total += reward
    np.testing.assert_allclose(played.returns[0, 0], total, rtol=1e-4)
    np.testing.assert_allclose(played.last_obs[0, 0], obs, atol=1e-3)


@engines
def test_a_logit_of_minus_infinity_masks_its_action(engine):
    layer = {"kernel": jnp.zeros((1, 7, 3)), "bias": jnp.array([[-jnp.inf, 0, -jnp.inf]])}
    played = jaxes.rollout(
        Panel(), jaxes.MLP(()), {"params": {"Dense_0": layer}}, KEY, engine=engine
    )
    assert played.returns[0, 0] == 3


def test_an_ordered_dict_is_a_dict():
    class Ordered(Panel):
        def observation(self, state):
            return collections.OrderedDict(super().observation(state))

    layer = {"kernel": jnp.eye(7, 3, -4)[None], "bias": jnp.zeros((1, 3))}
    algo = jaxes.es(Ordered(), jaxes.MLP(()))
    agent = algo.agent(algo.init(KEY)).replace(
        params={"params": {"Dense_0": jax.tree.map(lambda x: x[0], layer)}}
    )
    assert algo.score(agent, KEY[None])[0] == 10
