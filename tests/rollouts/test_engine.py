import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.compiler import api
from tests.toy_envs import Clock, Spectral


class SpectralPolicy(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(1)(jnp.fft.fft(obs).real)


def first_generation(algo):
    return jax.jit(algo.step)(algo.init(jax.random.key(0)))[1]


def test_the_default_is_a_kernel_with_no_python_in_it():
    algo = jaxes.es(Clock(), population=4)
    assert algo.engine == ("fused", "whole episodes")
    program = jax.jit(algo.step).lower(jax.eval_shape(algo.init, jax.random.key(0))).as_text()
    assert "custom_call @jaxes_" in program
    assert "callback" not in program


def test_an_environment_that_cannot_be_compiled_falls_back_and_says_why():
    algo = jaxes.es(Spectral(), population=4)
    assert algo.engine.name == "vmap"
    assert "complex64" in algo.engine.detail or "fft" in algo.engine.detail
    assert 30 < first_generation(algo)["return_mean"] < 50
    with pytest.raises(jaxes.FuseError, match="use the engine 'auto' or 'vmap'"):
        jaxes.es(Spectral(), engine="fused")


def test_a_policy_that_cannot_be_compiled_still_steps_a_fused_environment():
    fused, plain = (
        jaxes.es(Clock(), SpectralPolicy(), population=6, engine=e) for e in ("auto", "vmap")
    )
    assert fused.engine == ("fused", "environment steps")
    np.testing.assert_allclose(
        *(first_generation(a)["return_mean"] for a in (fused, plain)), rtol=1e-5
    )


def test_a_convolutional_policy_plays_inside_the_kernel():
    env, policy = jaxes.make_env("Catch-bsuite"), jaxes.Conv(channels=(4,), hidden=())
    fused, plain = (
        jaxes.es(env, policy, population=20, engine=e, tuned=False) for e in ("auto", "vmap")
    )
    assert fused.engine == ("fused", "whole episodes")
    assert first_generation(fused) == first_generation(plain)


def test_a_tpu_falls_back_and_says_why(monkeypatch):
    monkeypatch.setattr(api, "_platform", lambda: "tpu")
    engine = jaxes.es(Clock()).engine
    assert engine.name == "vmap"
    assert "tpu" in engine.detail


def test_a_wrong_engine_gets_the_nearest():
    with pytest.raises(jaxes.JaxesError, match="did you mean 'fused'"):
        jaxes.es(Clock(), engine="fuse")
