import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal

import jaxes
from jaxes import JaxesError
from jaxes.envs import Box, Discrete
from jaxes.policies import GRU, MLP, NETWORKS, Conv, ConvGRU, Policy
from tests.algorithms.es.probes import KEY, Probe, run

IMAGE = Box(0, 1, (7, 6, 2))


def fitted(module, space=IMAGE):
    policy = Policy(Probe(observation_space=space, action_space=Discrete(3)), module)
    return policy, jax.jit(policy.init)(KEY)


@pytest.mark.parametrize("name", NETWORKS)
def test_only_recurrent_networks_remember(name):
    policy, params = fitted(NETWORKS[name](hidden=(4,)))

    def second_outputs(first):
        _, carry = policy.apply(params, None, jnp.full(IMAGE.shape, first), policy.initial_carry())
        return policy.apply(params, None, jnp.ones(IMAGE.shape), carry)[0]

    a, b = jax.jit(jax.vmap(second_outputs))(jnp.array([0.0, 1.0]))
    assert a.shape == (3,)
    assert np.allclose(a, b) == ("gru" not in name)


def test_a_convolution_equals_scipys():
    policy, params = fitted(Conv(hidden=(), channels=(3,), kernels=(3,), strides=(2,)))
    image = np.float32(np.random.default_rng(0).normal(size=IMAGE.shape))
    first, head = (layer["kernel"] for layer in params["params"].values())
    filters = np.moveaxis(first.reshape(3, 3, 2, 3), -1, 0)
    maps = np.dstack([scipy.signal.correlate(image, f, "valid")[::2, ::2] for f in filters])
    outputs, _ = jax.jit(policy.apply)(params, None, image, ())
    np.testing.assert_allclose(outputs, np.tanh(maps).ravel() @ head, atol=1e-5)


def test_every_part_of_a_dict_observation_reaches_the_outputs():
    space = {"grey": Box(0, 1, (4, 4)), "speed": Box(0, 1, (2,)), "gear": Discrete(3)}
    policy, params = fitted(ConvGRU(hidden=(4,), channels=(2,)), space)
    outputs = jax.jit(lambda obs: policy.apply(params, None, obs, policy.initial_carry())[0])
    blank = policy.blank_observation()
    for part in space:
        assert not np.allclose(outputs(blank | {part: blank[part] + 1}), outputs(blank))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fitted(Conv(), Box(0, 1, (4,))), "needs an image.*use the policy mlp or gru"),
        (lambda: fitted(ConvGRU(kernels=(7,))), "too small"),
        (lambda: Conv(channels=(8, 8)), "one number each"),
        (lambda: Conv(strides=(0,)), "at least 1"),
        (lambda: GRU(hidden=()), "at least one hidden width"),
        (lambda: MLP(hidden=32), r"as in \(32, 32\)"),
        (lambda: MLP(activation="rellu"), "did you mean 'relu'"),
    ],
)
def test_a_network_that_does_not_suit_gets_one_line(make, message):
    with pytest.raises(JaxesError, match=message):
        make()


def test_a_gru_solves_a_memory_task_that_an_mlp_cannot():
    env = jaxes.make_env("MemoryChain-bsuite")

    def score(module):
        settings = {"population": 256, "episodes": 8, "sigma": 0.5, "learning_rate": 0.1}
        algo = jaxes.es(env, module, tuned=False, **settings)
        return jaxes.evaluate(algo.agent(run(algo, 100)[0]), env, 256).return_mean

    assert score(GRU(hidden=(16,))) == 1
    assert abs(score(MLP(hidden=(16,)))) < 0.2
