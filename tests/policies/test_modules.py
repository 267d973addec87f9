import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx

from jaxes import JaxesError
from jaxes.policies import Policy
from tests.algorithms.ppo.probes import Probe


class Normed(nnx.Module):
    def __init__(self, **when_called):
        rngs, self.when_called = nnx.Rngs(0), tuple(when_called.items())
        self.norm, self.drop = nnx.BatchNorm(2, rngs=rngs), nnx.Dropout(0.9, rngs=rngs)

    def __call__(self, obs):
        return self.drop(self.norm(obs, **dict(self.when_called)))


class Through(nn.Module):
    layer: object

    @nn.compact
    def __call__(self, obs: "Unimported"):  # noqa: F821
        return nn.Dense(2)(self.layer(nn.Dense(4)(obs)[None])[0])


def test_an_nnx_module_runs_in_eval_mode_and_keeps_its_own():
    module, obs = Normed(), np.float32([3, -2])
    policy = Policy(Probe(), module)
    outputs, _ = policy.apply(policy.init(jax.random.key(0)), None, obs, ())
    np.testing.assert_allclose(outputs, obs, rtol=1e-4)
    assert not module.norm.use_running_average


@pytest.mark.parametrize(
    "make",
    [
        lambda: Normed(use_running_average=False),
        lambda: Through(nn.BatchNorm()),
        lambda: Through(nn.BatchNorm(use_running_average=False)),
        lambda: Through(nn.InstanceNorm()),
        lambda: Through(lambda x: (x - x.mean(0)) / (x.std(0) + 1e-5)),
        lambda: Through(lambda x: x - x.mean(0)),
    ],
)
def test_a_module_that_needs_a_batch_is_refused(make):
    with pytest.raises(JaxesError, match="normalises over a batch"):
        Policy(Probe(), make())


def test_centring_over_features_is_accepted():
    assert Policy(Probe(), Through(lambda x: x - x.mean(1))).size == 12 + 10


def test_a_layer_norm_is_accepted_even_under_jit():
    size = jax.jit(lambda: Policy(Probe(), Through(nn.LayerNorm())).size)()
    assert size == 12 + 8 + 10
