import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.envs import Box, Discrete
from jaxes.envs.spaces import zeros
from jaxes.policies import MLP, Conv, Moments, Policy
from jaxes.policies.observations import channels_last
from tests.algorithms.es.probes import KEY, small_es
from tests.algorithms.ppo.probes import Probe, run, small_ppo

NUMBER = Box(-np.inf, np.inf, (1,))
ALGORITHMS = pytest.mark.parametrize(
    "build",
    [
        lambda *given, **more: small_es(*given, episodes=16, sigma=0.3, learning_rate=0.2, **more),
        lambda *given, **more: small_ppo(*given, learning_rate=0.05, **more),
    ],
    ids=["es", "ppo"],
)


def naming_the_cue(observe, space):
    """One step, which pays 1 for the sign of the cue."""
    pay = lambda state, action: action == (state.cue > 0)
    return Probe(pay, observe, max_steps=1, observation_space=space)


@ALGORITHMS
def test_a_mask_reaches_the_module_unchanged_and_no_unit_matters(build):
    class Masked(nn.Module):
        @nn.compact
        def __call__(self, obs):
            return nn.Dense(2)(obs["x"]) + jnp.log(obs["mask"][:2])

    def observe(state):
        mask = jnp.array([state.cue < 0.9, True, False], float)
        return {"mask": mask, "x": jnp.array([1e-7 * state.cue, 1e5 * state.cue**2, 3.3e4])}

    vector = Box(-np.inf, np.inf, (3,))
    algo = build(naming_the_cue(observe, {"mask": vector, "x": vector}), Masked())
    state, metrics = run(algo, 25)
    assert metrics["return_mean"][-1] > 0.85 and not metrics["failed"].any()
    for mask in np.eye(3), 1 - np.eye(3):
        obs = {"mask": mask[0], "x": np.array([0, 0, 3.3e4 + 1])}
        inputs = algo.policy.inputs(state.stats, obs)
        np.testing.assert_array_equal(inputs["mask"], mask[0])
        assert inputs["x"][2] == 0


class Planes(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(2)(obs.ravel())


@pytest.mark.parametrize(
    ("module", "dtype", "lit"),
    [(MLP(), np.float32, 7**0.5), (MLP(), bool, 1), (MLP(), np.int8, 1), (Planes(), np.float32, 1)],
)
def test_planes_of_zeros_and_ones_are_standardised_only_as_a_built_in_networks_float_image(
    module, dtype, lit
):
    policy = Policy(Probe(observation_space=Box(0, 1, (2, 2, 2), dtype)), module)
    images = np.eye(8, dtype=np.float32).reshape(8, 2, 2, 2)
    stats = policy.empty_stats().update(Moments.each([images], (8,)).pooled(np.ones(8, bool)))
    assert policy.inputs(stats, images[0]).max() == pytest.approx(lit)


SPLIT = {"state": NUMBER, "privileged_cue": NUMBER, "deep": {"privileged": NUMBER, "x": NUMBER}}


def split_env():
    def observe(state):
        time = jnp.full(1, state.time, float)
        deep = {"privileged": state.cue[None], "x": time}
        return {"state": time, "privileged_cue": state.cue[None], "deep": deep}

    return naming_the_cue(observe, SPLIT)


@ALGORITHMS
def test_a_policy_sees_a_privileged_key_only_if_it_is_named(build):
    env, blind = split_env(), build(split_env(), MLP(()))
    assert blind.policy.seen_space == {"state": NUMBER, "deep": {"x": NUMBER}}
    algo = build(env, MLP(()), policy_obs="privileged_cue")
    agent = algo.agent(run(algo, 15)[0])
    assert [agent.act({"privileged_cue": [cue]}, ())[0] for cue in (-0.5, 0.5)] == [0, 1]
    assert jaxes.evaluate(agent, env).return_mean > 0.85
    with pytest.raises(jaxes.JaxesError, match="with the key 'privileged_cue'"):
        agent.act({"state": [0.0]}, ())


def test_an_agent_cannot_start_a_run_whose_policy_sees_other_keys(tmp_path):
    env = split_env()
    seeing = lambda key: small_es(env, MLP(()), policy_obs=key)
    agent = jaxes.train(seeing("state"), 1, tmp_path, progress=False).agent
    assert jaxes.load(tmp_path, env=env).policy.seen_space == {"state": NUMBER}
    for source in (agent, tmp_path):
        with pytest.raises(jaxes.JaxesError, match=r"set policy_obs to \['state'\]"):
            jaxes.train(seeing("privileged_cue"), 1, init_from=source)


def test_the_critic_sees_every_key_unless_some_are_named():
    inputs = lambda algo: algo.learner.networks.critic.param_shapes["params"]["Dense_0"]["kernel"]
    assert inputs(small_ppo(split_env())).shape[0] == 4
    assert inputs(small_ppo(split_env(), critic_obs=["state", "deep"])).shape[0] == 3
    space = {"image": Box(0, 1, (4, 4)), "privileged": NUMBER}
    env = naming_the_cue(lambda _: {"image": jnp.ones((4, 4)), "privileged": jnp.ones(1)}, space)
    assert inputs(small_ppo(env, Conv(), critic_obs="privileged")).shape[0] == 1


@pytest.mark.parametrize(
    ("space", "keys", "message"),
    [
        (SPLIT, "stat", "did you mean 'state'"),
        (SPLIT, [0], "must list keys"),
        (NUMBER, "state", "not a Dict"),
        ({"privileged": NUMBER}, (), "name the policy's with policy_obs"),
    ],
)
def test_keys_that_do_not_fit_get_one_line(space, keys, message):
    env = Probe(observe=lambda state: zeros(space), observation_space=space)
    with pytest.raises(jaxes.JaxesError, match=message):
        jaxes.init_params(env, MLP(), KEY, policy_obs=keys)


def test_a_discrete_part_is_one_hot_from_its_start():
    policy = Policy(Probe(observation_space=Discrete(3, start=-1)), MLP())
    np.testing.assert_array_equal(policy.inputs(None, 0), [0, 1, 0])


@pytest.mark.parametrize(
    "shape",
    [(84, 84, 4), (210, 160, 3), (8, 8, 12), (6, 7, 2), (20, 10, 7), (8, 64, 3), (16, 16, 1)],
    ids=str,
)
def test_channels_are_found_in_either_place(shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(channels_last(image), image)
    np.testing.assert_array_equal(channels_last(np.moveaxis(image, -1, 0)), image)


@pytest.mark.parametrize(
    ("shape", "channels"), [((4, 9, 9), 4), ((4, 9, 9, 3), 12), ((2, 3, 9, 9), 6), ((7, 9, 83), 83)]
)
def test_the_frames_of_a_stack_are_channels(shape, channels):
    policy = Policy(Probe(observation_space=Box(0, 1, shape)), Conv())
    assert policy.param_shapes["params"]["Conv_0"]["kernel"].shape[2] == channels
