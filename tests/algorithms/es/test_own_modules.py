import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx

from jaxes import JaxesError
from tests.algorithms.es.modules import MODULES, NNXNet
from tests.algorithms.es.probes import AIMING, KEY, assert_trees_equal, run, small_es


@pytest.mark.parametrize("module", MODULES)
def test_it_trains_and_its_agent_acts_as_it_scores(module):
    algo = small_es(policy=module(), sigma=0.2, learning_rate=0.1)
    state, metrics = run(algo, 40)
    assert metrics["return_mean"][-1] > 0.3 * metrics["return_mean"][0]

    agent = algo.agent(state)
    world, obs = AIMING.reset(jax.random.split(KEY)[0])
    total, carry = 0, agent.initial_carry()
    for _ in range(AIMING.max_steps):
        action, carry = agent.act(obs, carry)
        world, obs, reward, *_ = AIMING.step(KEY, world, action)
        total += reward
    np.testing.assert_allclose(jax.jit(algo.score)(agent, KEY[None]), total, atol=1e-4)


def test_an_nnx_module_starts_from_its_weights_and_is_left_alone():
    module = NNXNet()
    before = nnx.to_pure_dict(nnx.state(module))
    algo = small_es(policy=module)
    assert_trees_equal(algo.agent(algo.init(KEY)).params, before)
    run(algo, 1)
    assert_trees_equal(nnx.to_pure_dict(nnx.state(module)), before)


class ForgotItsCarry(nn.Module):
    @nn.compact
    def __call__(self, obs, carry):
        return nn.Dense(2)(obs), carry


class DropsItsCarry(ForgotItsCarry):
    def initial_carry(self):
        return np.zeros(3)

    def __call__(self, obs, carry):
        return super().__call__(obs, carry)[0]


class CarryFirst(DropsItsCarry):
    def __call__(self, obs, carry):
        return carry, super().__call__(obs, carry)


class GrowsItsCarry(DropsItsCarry):
    def __call__(self, obs, carry):
        return super().__call__(obs, carry), (carry, carry)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Dense(3), "one array of 2 outputs"),
        (NNXNet, "call the class"),
        (np.tanh, "must be a flax module"),
        (ForgotItsCarry(), "initial_carry"),
        (DropsItsCarry(), r"must return \(outputs, carry\)"),
        (CarryFirst(), r"must return \(outputs, carry\)"),
        (GrowsItsCarry(), r"must return \(outputs, carry\)"),
        (nnx.Linear(5, 2, rngs=nnx.Rngs(0)), r"cannot take an observation of shape \(2,\)"),
        (nn.Sequential([nn.Dense(2), nn.Dropout(0.5, deterministic=False)]), "cannot take"),
    ],
)
def test_a_module_that_does_not_fit_gets_one_line(module, message):
    with pytest.raises(JaxesError, match=message) as error:
        small_es(policy=module)
    assert "\n" not in str(error.value)
