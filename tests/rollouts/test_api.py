import jax
import numpy as np
import pytest

import jaxes
from tests.toy_envs import Clock, Lottery

KEY = jax.random.key(0)


def test_evaluate_repeats_with_a_seed_and_avoids_that_of_a_rollout():
    env, module = jaxes.make_env(Lottery()), jaxes.MLP((2,))
    algo = jaxes.es(env, module, population=4)
    agent = algo.agent(algo.init(KEY))
    first, again, other = (jaxes.evaluate(agent, env, 20, seed=seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.returns, again.returns)
    assert first.return_mean == pytest.approx(first.returns.mean())
    assert first.return_std == pytest.approx(first.returns.std())
    alone = jax.tree.map(lambda x: x[None], agent.params)
    trained_on = jaxes.rollout(env, module, alone, KEY, episodes=20).returns
    assert not set(first.returns) & (set(other.returns) | set(trained_on.ravel().tolist()))


def test_rollout_works_under_jit_with_either_kind_of_key():
    env, module = jaxes.make_env(Lottery()), jaxes.MLP((2,))
    params = jax.vmap(lambda key: jaxes.init_params(env, module, key))(jax.random.split(KEY, 3))
    jitted = jax.jit(lambda key: jaxes.rollout(env, module, params, key).returns)(KEY)
    plain = jaxes.rollout(env, module, params, jax.random.PRNGKey(0)).returns
    np.testing.assert_array_equal(jitted, plain)


def test_weights_that_do_not_fit_are_named():
    env, module = jaxes.make_env(Clock()), jaxes.MLP((2,))
    params = jaxes.init_params(env, module, KEY)
    with pytest.raises(jaxes.JaxesError, match="leading member axis"):
        jaxes.rollout(env, module, params, KEY)
    with pytest.raises(jaxes.JaxesError, match="Dense_0"):
        jaxes.rollout(env, jaxes.MLP((3,)), jax.tree.map(lambda x: x[None], params), KEY)


def test_a_changed_environment_is_compiled_again():
    class Wage(Clock):
        def reward(self, state, action, key):
            return self.wage

    env, module = Wage(), jaxes.MLP(())
    for env.wage in (1.0, 5.0):
        params = jax.tree.map(lambda x: x[None], jaxes.init_params(env, module, KEY))
        assert jaxes.rollout(env, module, params, KEY).returns[0, 0] == 10 * env.wage


@pytest.mark.parametrize("name", ["CartPole-v1", "brax:inverted_pendulum"])
def test_an_environment_can_be_made_inside_a_traced_sweep(name):
    def first_return(sigma):
        algo = jaxes.es(name, jaxes.MLP(()), population=4, sigma=sigma, max_steps=5)
        return algo.step(algo.init(KEY))[1]["return_mean"]

    assert jax.eval_shape(jax.vmap(first_return), np.ones(3, np.float32)).shape == (3,)


@pytest.mark.parametrize("normalized", [True, False])
def test_an_agent_cannot_start_a_search_on_another_scale(normalized):
    first, second = (
        jaxes.es(Clock(), normalize_obs=x, engine="vmap") for x in (normalized, not normalized)
    )
    with pytest.raises(jaxes.JaxesError, match=f"set normalize_obs to {normalized}"):
        jax.eval_shape(lambda: second.init(KEY, first.agent(first.init(KEY))))
