"""`measure=`, and the way from bare weights to a score."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.rollouts import engine
from jaxes.temporary import replaced
from tests.host_envs import Levers

LINEAR, KEY = jaxes.MLP(hidden=()), jax.random.key(0)
ACTIONS = np.float32([-0.5, 0.25, 0.75])


class Count(jaxes.Env):
    """It shows the time and pays the action. An action above 0.5 ends it after two steps."""

    observation_space, action_space, max_steps = jaxes.Box(0, 9, (1,)), jaxes.Box(-1, 1, (1,)), 4

    def reset(self, key):
        return jnp.zeros(1), jnp.zeros(1)

    def step(self, key, state, action):
        time = state + 1
        ended = (action[0] > 0.5) & (time[0] >= 2)
        return jaxes.Transition(time, time, action[0], ended, metrics={"tens": 10 * time[0]})


def constant(action):
    return {"params": {"Dense_0": {"kernel": jnp.zeros((1, 1)), "bias": jnp.arctanh(action)[None]}}}


def everything(step):
    return {
        "obs": (step.obs, step.next_obs),
        "effort": (step.action**2).sum(),
        "gains": step.reward > 0,
        "tens": step.metrics["tens"],
    }


@pytest.mark.parametrize(("name", "most"), [("vmap", 99), ("fused", 99), ("fused", 0)])
def test_each_field_is_summed_to_the_episodes_end_and_survives_jit(name, most):
    def play(params):
        return jaxes.rollout(Count(), LINEAR, params, KEY, engine=name, measure=everything)

    with replaced(engine.MOST_WEIGHTS_IN_A_KERNEL, cpu=most, gpu=most):
        result = jax.jit(play)(jax.vmap(constant)(ACTIONS))
    _, lengths, _ = result
    sums = jax.tree.map(np.ravel, result.measured)
    np.testing.assert_array_equal(lengths.ravel(), [4, 4, 2])
    np.testing.assert_array_equal(sums["obs"], [[6, 6, 1], [10, 10, 3]])
    np.testing.assert_allclose(sums["effort"], [1, 0.25, 1.125], rtol=1e-5)
    np.testing.assert_array_equal(sums["gains"], [0, 4, 2])
    np.testing.assert_array_equal(sums["tens"], [100, 100, 30])


def test_in_the_workers_it_sees_the_action_that_the_simulator_does():
    env = jaxes.make_env(Levers, workers=1)
    params = jax.vmap(lambda key: jaxes.init_params(env, LINEAR, key))(jax.random.split(KEY, 4))
    measure = lambda step: step.action["gear"] + step.action["push"][1]
    result = jaxes.rollout(env, LINEAR, params, KEY, episodes=2, max_steps=3, measure=measure)
    np.testing.assert_allclose(result.measured, result.returns, rtol=1e-5)
    assert np.ptp(result.returns) > 1


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (3, "measure must be a function"),
        (lambda step: step.state, r"measure failed \(test_measures.py, line.*'state'"),
        (lambda step: step.metrics["ones"], "KeyError: 'ones'"),
        (lambda step: None, "returns nothing"),
    ],
)
def test_a_bad_measure_gets_one_line(measure, message):
    with pytest.raises(jaxes.JaxesError, match=message):
        jaxes.rollout(Count(), LINEAR, jax.vmap(constant)(ACTIONS), KEY, measure=measure)


def test_bare_weights_become_agents_and_are_scored_under_vmap():
    env = Count()

    def score(vector, seed):
        agent = jaxes.Agent.from_params(env, LINEAR, vector)
        return jaxes.evaluate(agent, env, 2, seed=seed, measure=lambda step: step.obs[0])

    vectors = np.stack([np.arctanh(ACTIONS), np.zeros(3)], axis=1)  # the bias, then the kernel
    scores = jax.vmap(score)(vectors, jnp.arange(3))
    np.testing.assert_allclose(scores.return_mean, [-2, 1, 1.5], rtol=1e-5)
    np.testing.assert_array_equal(scores.metrics["tens"][:, 0], [100, 100, 30])
    np.testing.assert_array_equal(scores.measured[:, 1], [6, 6, 1])

    agent = jaxes.Agent.from_params(env, LINEAR, constant(ACTIONS[1]))
    assert agent.act(np.ones(1), ())[0] == pytest.approx(0.25)
    for wrong, message in ((vectors, r"shape \(2,\)"), (jax.vmap(constant)(ACTIONS), "single")):
        with pytest.raises(jaxes.JaxesError, match=message):
            jaxes.Agent.from_params(env, LINEAR, wrong)
    with pytest.raises(jaxes.JaxesError, match="from_params"):
        jaxes.evaluate(agent.params, env)
