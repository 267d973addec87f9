"""Learning on environments whose values and best actions are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.algorithms.ppo import ppo
from jaxes.envs import Box, Discrete
from jaxes.policies import GRU, Conv
from jaxes.training.configure import tuned_loop
from tests.algorithms.ppo.probes import Probe, after, run, small_ppo, values

FAST = {"learning_rate": 0.02, "learning_rate_decay": 0.05, "decay_iterations": 300}
RAW = FAST | {"normalize_rewards": False}


def mean_score(algo, state):
    return jax.jit(algo.score)(algo.agent(state), jax.random.split(jax.random.key(1), 256)).mean()


def test_values_depend_on_the_observation_are_discounted_and_stop_at_termination():
    env = Probe(reward=lambda state, action: state.time * (2 + state.cue), terminates=after(2))
    algo = small_ppo(env, discount=0.5, **RAW)
    state, _ = run(algo, 300)
    learned = values(algo, state, [[0, -0.5], [0, 0.5], [1, -0.5], [1, 0.5]])
    np.testing.assert_allclose(learned, [0.75, 1.25, 1.5, 2.5], atol=0.05)


def test_values_bootstrap_through_a_time_limit_from_the_last_observation():
    # The cue never changes, so V = cue / (1 - 0.75). The next episode's cue would give V = cue.
    env = Probe(lambda state, action: state.cue, observe=lambda state: jnp.stack([0, state.cue]))
    algo = small_ppo(env, discount=0.75, max_steps=1, **RAW)
    state, _ = run(algo, 300)
    np.testing.assert_allclose(values(algo, state, [[0, -0.5], [0, 0.5]]), [-2, 2], atol=0.1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"clip_rewards": True, "reward_scale": 2.0, "normalize_rewards": False}, [-2, 2]),
        ({}, np.array([-300, 400]) / np.hypot(300, 400) * np.sqrt(2)),
    ],
)
def test_rewards_are_scaled_for_learning_and_reported_raw(settings, expected):
    env = Probe(
        reward=lambda state, action: jnp.where(state.cue > 0, 400, -300),
        observe=lambda state: jnp.stack([0, jnp.sign(state.cue)]),
        terminates=after(1),
    )
    algo = small_ppo(env, **FAST, **settings)
    state, metrics = run(algo, 300)
    np.testing.assert_allclose(values(algo, state, [[0, -1], [0, 1]]), expected, atol=0.02)
    assert (metrics["return_min"][-1], metrics["return_max"][-1]) == (-300, 400)
    assert metrics["explained_variance"][-1] > 0.99


def test_continuous_actions_reach_their_best_in_an_asymmetric_box():
    def best(cue):
        return jnp.stack([7 + 2 * cue, -1 - cue / 2])

    env = Probe(
        reward=lambda state, action: -((action - best(state.cue)) ** 2).sum(),
        terminates=after(1),
        action_space=Box([2, -2], [10, 5], (2,)),
    )
    algo = small_ppo(env, entropy_weight=0.0, num_envs=64, **FAST)
    state, metrics = run(algo, 300)
    for cue in (-0.7, 0.7):
        action, _ = algo.agent(state).act(jnp.array([0, cue]), ())
        np.testing.assert_allclose(action, best(cue), atol=0.15)
    assert metrics["entropy"][-1] < metrics["entropy"][0] - 2


def test_the_entropy_bonus_gives_the_boltzmann_policy():
    env = Probe(lambda state, action: action, terminates=after(1))
    algo = small_ppo(env, entropy_weight=1.0, normalize_advantages=False, num_envs=64, **RAW)
    state, _ = run(algo, 300)
    logits, _ = algo.policy.apply(state.weights.policy, state.stats, jnp.zeros(2), ())
    np.testing.assert_allclose(logits[1] - logits[0], 1, atol=0.1)


def test_a_recurrent_policy_remembers_a_cue():
    env = Probe(
        reward=lambda state, action: (action == (state.cue > 0)) & (state.time == 2),
        observe=lambda state: jnp.stack([state.time, jnp.sign(state.cue) * (state.time == 0)]),
        terminates=after(3),
    )
    algo = small_ppo(env, GRU(hidden=(8,)), **FAST)
    assert mean_score(algo, run(algo, 100)[0]) == 1


def test_a_convolutional_policy_learns_from_a_dict_of_an_image_and_a_discrete_part():
    def observe(state):
        image = jnp.zeros((4, 4, 1), jnp.uint8).at[(state.cue > 0) * 3, 1].set(255)
        return {"image": image, "far": (abs(state.cue) > 0.5).astype(jnp.int32)}

    env = Probe(
        reward=lambda state, action: action == 2 * (state.cue > 0) + (abs(state.cue) > 0.5),
        observe=observe,
        terminates=after(1),
        observation_space={"image": Box(0, 255, (4, 4, 1), np.uint8), "far": Discrete(2)},
        action_space=Discrete(4),
    )
    algo = small_ppo(
        env, Conv(hidden=(16,), channels=(2,)), learning_rate=0.005, entropy_weight=0.1
    )
    assert mean_score(algo, run(algo, 150)[0]) == 1


@pytest.mark.parametrize(("name", "goal"), [("CartPole-v1", 475), ("Pendulum-v1", -200)])
def test_tuned_settings_solve_the_classic_tasks(name, goal):
    env = jaxes.make_env(name)
    algo = ppo(env)
    state, _ = run(algo, tuned_loop(algo, {}).iterations)
    assert jaxes.evaluate(algo.agent(state), env).return_mean >= goal
