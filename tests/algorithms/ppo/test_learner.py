import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxes.envs import Box
from jaxes.policies import MLP
from tests.algorithms.ppo.probes import Probe, small_ppo

ENV = Probe(
    reward=lambda state, action: -((action - state.cue) ** 2).sum(),
    terminates=lambda state: state.time >= 5,
    max_steps=13,
    action_space=Box(-1, 1, (2,)),
)


class Spectral(nn.Module):
    """No kernel has a Fourier transform."""

    @nn.compact
    def __call__(self, obs):
        return nn.Dense(2)(abs(jnp.fft.rfft(nn.Dense(8)(obs.ravel()))))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU leaves the gradient to XLA")
@pytest.mark.parametrize(("policy", "kernels"), [(MLP(hidden=(20,)), 1), (Spectral(), 0)])
def test_a_kernel_learns_what_xla_learns_and_leaves_it_the_rest(policy, kernels):
    plain = small_ppo(ENV, policy, engine="vmap", epochs=2, minibatches=2, entropy_weight=0.1)
    fused = dataclasses.replace(plain, learner=dataclasses.replace(plain.learner, fused=True))
    state = jax.jit(plain.init)(jax.random.key(0))
    theirs, ours = (jax.jit(algo.step).lower(state) for algo in (plain, fused))
    assert [x.as_text().count("custom_call @jaxes_") for x in (theirs, ours)] == [0, kernels]
    if kernels:
        results = (jax.tree.leaves(x.compile()(state)) for x in (ours, theirs))
        for actual, expected in zip(*results, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-6)
