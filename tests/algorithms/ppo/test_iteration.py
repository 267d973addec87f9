import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from jaxes.envs import Box, make_env
from jaxes.errors import JaxesError
from jaxes.policies import GRU, MLP, NETWORKS
from jaxes.trees import all_finite
from tests.algorithms.ppo.probes import (
    Probe,
    assert_trees_close,
    run,
    small_ppo,
)

ENV = Probe(
    reward=lambda state, action: -((action - state.cue) ** 2).sum(),
    terminates=lambda state: state.time >= 12 + 3 * state.cue,
    max_steps=13,
    action_space=Box(-1, 1, (2,)),
)


@pytest.fixture(scope="module")
def algo():
    return small_ppo(ENV, GRU(hidden=(8,)), epochs=1, minibatches=1, learning_rate=0.03)


@pytest.fixture(scope="module")
def step(algo):
    return jax.jit(algo.step)


@pytest.fixture(scope="module")
def history(algo, step):
    states, metrics = [jax.jit(algo.init)(jax.random.key(0))], []
    for _ in range(5):
        state, measured = step(states[-1])
        states.append(state)
        metrics.append(measured)
    return states, jax.tree.map(lambda *each: np.stack(each), *metrics)


def test_the_first_gradient_step_sees_exactly_the_policy_that_collected(history):
    # Statistics change, carries cross iterations and episodes end in the middle of them.
    _, metrics = history
    np.testing.assert_allclose(metrics["kl"], 0, atol=2e-7)
    np.testing.assert_allclose(metrics["policy_loss"], 0, atol=1e-5)  # the mean advantage
    assert (metrics["clip_fraction"] == 0).all()


def test_returns_are_nan_until_an_episode_has_finished(history):
    _, metrics = history
    assert np.isnan(metrics["return_mean"]).tolist() == [True, False, False, False, False]
    assert (metrics["return_min"] < metrics["return_mean"])[1:].all()
    assert (metrics["return_mean"] < metrics["return_max"])[1:].all()
    assert (metrics["env_steps"] == 16 * 8).all()


def test_statistics_are_of_the_observations_that_all_environments_acted_on(history):
    stats = history[0][1].stats
    assert stats.samples[0] == 16 * 8
    times = np.arange(8)
    np.testing.assert_allclose(stats.mean[0][0, 0], times.mean(), rtol=1e-6)
    np.testing.assert_allclose(stats.variance[0][0, 0], times.var(), rtol=1e-6)


def test_state_keeps_its_types_and_resumes_exactly_from_numpy(history, step):
    states, _ = history
    assert jax.tree.map(jax.typeof, states[0]) == jax.tree.map(jax.typeof, states[-1])
    assert step._cache_size() == 1
    assert_trees_close(step(jax.tree.map(np.asarray, states[-2]))[0], states[-1], rtol=0)


def test_a_vmapped_sweep_under_scan_equals_separate_runs(history):
    def train(key, rate, discount):
        settings = {"epochs": 1, "minibatches": 1, "learning_rate": rate, "discount": discount}
        algo = small_ppo(ENV, GRU(hidden=(8,)), engine="fused", **settings)
        return run(algo, 5, key)[0].weights

    keys = jax.vmap(jax.random.key)(jnp.array([1, 0]))
    swept = jax.jit(jax.vmap(train))(keys, jnp.array([0.1, 0.03]), jnp.array([0.5, 0.99]))
    assert_trees_close(jax.tree.map(lambda x: x[1], swept), history[0][-1].weights, atol=1e-3)
    assert abs(swept.log_std[0] - swept.log_std[1]).max() > 0.01


def test_training_can_start_from_an_agent(algo, history):
    agent = algo.agent(history[0][-1])
    assert_trees_close(algo.agent(jax.jit(algo.init)(jax.random.key(5), agent)), agent, rtol=0)
    with pytest.raises(JaxesError, match="set normalize_obs to False"):
        jax.jit(algo.init)(jax.random.key(5), agent.replace(stats=None))


def test_schedules_count_iterations():
    algo = small_ppo(
        Probe(lambda *_: 0.0, action_space=Box(-np.inf, np.inf, (1,))),
        normalize_advantages=False,
        max_grad_norm=0.0,
        entropy_weight=optax.constant_schedule(1e3),  # so each Adam step adds the rate to log_std
        learning_rate=optax.piecewise_constant_schedule(0.01, {1: 4}),
        learning_rate_decay=0.25,
        decay_iterations=2,
    )
    state, _ = run(algo, 4)
    rates = [0.01, 0.04 / 2, 0.04 / 4, 0.04 / 4]
    np.testing.assert_allclose(state.weights.log_std - np.log(0.6), 4 * sum(rates), rtol=1e-2)
    assert algo.custom == ("entropy_weight", "learning_rate")


def test_the_users_own_modules_and_optimizer_work_in_float64():
    with jax.enable_x64():
        policy = nnx.Linear(4, 2, rngs=nnx.Rngs(0))
        optimizer = optax.sgd(optax.linear_schedule(0.1, 0.0, 100))
        algo = small_ppo(make_env("CartPole-v1"), policy, critic=nn.Dense(1), optimizer=optimizer)
        state, metrics = run(algo, 5)
        assert all_finite(state.weights) and metrics["kl"][-1] > 0
        assert abs(state.weights.policy["kernel"] - policy.kernel[...]).min() > 0
    assert algo.custom == ("critic", "optimizer")


@pytest.mark.parametrize("name", NETWORKS)
def test_a_new_built_in_policy_is_undecided_and_its_critic_has_its_shape(name):
    image = jax.random.normal(jax.random.key(0), (4, 4))
    env = Probe(observe=lambda state: image, observation_space=Box(-9, 9, (4, 4)))
    networks = small_ppo(env, NETWORKS[name](hidden=(8, 8)), critic_hidden=[4]).learner.networks
    assert networks.critic.module == NETWORKS[name](hidden=(4,))
    params = jax.jit(networks.init)(jax.random.key(0)).policy["params"]
    small = [layer for layer in params.values() if np.abs(layer.get("kernel", 1)).max() < 0.01]
    assert [layer["kernel"].shape for layer in small] == [(8, 2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"discont": 0.9}, "did you mean 'discount'"),
        ({"discount": 1.5}, "discount must be a number of at least 0 and at most 1"),
        ({"discount": optax.constant_schedule(0.9)}, "discount cannot be a schedule"),
        ({"num_envs": 0}, "num_envs must be a whole number"),
        ({"num_envs": 2**20, "unroll": 2**12}, r"num_envs \* unroll must be less than 2\*\*31"),
        ({"minibatches": 5}, "set num_envs to 15 or 20"),
        ({"clip_rewards": "no"}, "clip_rewards must be true or false"),
        ({"critic_hidden": 64}, "critic_hidden must list layer widths"),
        ({"critic": nn.Dense(3)}, "one array of 1 outputs"),
        ({"critic": MLP(), "critic_hidden": (8,)}, "not both"),
        ({"optimizer": optax.sgd(1), "learning_rate": 0.1}, "pass one or the other"),
        ({"optimizer": optax.sgd}, "optimizer must be"),
        ({"engine": "fast"}, "unknown engine"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(JaxesError, match=message):
        small_ppo(ENV, **arguments)


def test_an_iteration_too_large_for_memory_is_refused_at_once():
    size = 2**16
    env = Probe(observe=lambda _: jnp.zeros(size), observation_space=Box(0, 1, (size,)))
    with pytest.raises(JaxesError, match=r"GiB of memory.*lower num_envs or unroll"):
        small_ppo(env, num_envs=2**20, unroll=2**10).init(jax.random.key(0))


def test_an_axis_name_needs_its_axis():
    with pytest.raises(JaxesError, match="call both init and step inside"):
        small_ppo(ENV, axis_name="devices").init(jax.random.key(0))
