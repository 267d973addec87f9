import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxes.envs import make_env
from jaxes.rollouts import make_collector
from tests.algorithms.ppo.probes import Probe, assert_trees_close

ENVS, STEPS = 37, 12


class Counter:
    """An actor whose carry counts its steps. Its value is 100 + the observation's first number."""

    def initial_carry(self):
        return jnp.int32(0)

    def noise(self, key, steps):
        return jax.random.bernoulli(key, shape=(steps,)).astype(jnp.int32)

    def act(self, noise, obs, carry):
        return noise, carry, carry + 1

    def value(self, obs, carry):
        return 100 + obs[0]


def collect(env, engine, envs=ENVS, steps=STEPS):
    held = engine == "unrolls"
    collector = make_collector(env, "fused" if held else engine, Counter if held else None, steps)
    assert (collector.engine.detail == "whole unrolls") == held

    def whole(keys):
        streams = collector.start(keys[0])
        return collector.collect(Counter(), streams, jnp.zeros(envs, jnp.int32), keys[1], steps)

    streams, _, taken = jax.jit(whole)(jax.random.split(jax.random.key(0), (2, envs)))
    return jax.device_get((streams, taken))


# By its cue an episode fails on its second step, terminates after three, or is cut after five.
MIXED = Probe(
    reward=lambda state, action: jnp.where((state.cue < -0.6) & (state.time == 1), jnp.nan, 2.0),
    terminates=lambda state: (state.cue > 0.2) & (state.time == 3),
    max_steps=5,
)


@pytest.fixture(scope="module", params=["vmap", "fused", "unrolls"])
def collected(request):
    return collect(MIXED, request.param)


def test_episodes_end_exactly_when_and_how_they_should(collected):
    _, steps = collected
    time, cue = np.moveaxis(steps.obs, -1, 0)
    assert (steps.outcome.failed == ((cue < -0.6) & (time == 1))).all()
    assert (steps.outcome.terminated == ((cue > 0.2) & (time == 2))).all()
    ended = steps.outcome.failed | steps.outcome.terminated | (time == 4)
    assert (steps.outcome.ended == ended).all()
    assert (time[1:] == np.where(ended, 0, time + 1)[:-1]).all()
    assert (steps.notes == time).all()  # the carry began anew with each episode


def test_every_reset_draws_a_new_first_state(collected):
    _, steps = collected
    first_cues = steps.obs[..., 1][steps.obs[..., 0] == 0]
    assert len(set(first_cues)) == len(first_cues) > 3 * ENVS


def test_a_cut_episode_is_valued_at_its_last_observation_and_a_terminated_one_is_not(collected):
    _, steps = collected
    time, is_last = steps.obs[..., 0], np.arange(STEPS)[:, None] == STEPS - 1
    cut = ((time == 4) | is_last) & ~steps.outcome.terminated & ~steps.outcome.failed
    assert (steps.cut_value == np.where(cut, 100 + time + 1, 0)).all()


def test_the_last_return_is_that_of_the_last_episode_that_finished(collected):
    streams, steps = collected
    expected = np.full(ENVS, np.nan)
    for obs, ended, failed in zip(steps.obs, *steps.outcome[2:], strict=True):
        expected = np.where(ended & ~failed, 2 * (obs[:, 0] + 1), expected)
    np.testing.assert_array_equal(streams.last_return, expected)
    assert streams.state.key.dtype == np.uint32


def test_the_engines_agree_on_a_stock_environment():
    env = make_env("CartPole-v1")
    assert make_collector(env, "auto").engine == ("fused", "environment steps and resets")
    *fused, reference = (collect(env, engine, steps=300) for engine in ("fused", "unrolls", "vmap"))
    assert reference[1].outcome.terminated.sum() > ENVS
    assert_trees_close(fused, [reference] * 2, atol=1e-4)


def test_a_reset_that_cannot_fuse_leaves_the_step_fused_and_runs_only_where_needed():
    resets = []

    @dataclasses.dataclass(frozen=True, eq=False)
    class Noisy(Probe):
        def reset(self, key):
            jax.debug.callback(resets.append, jax.random.key_data(key))
            return super().reset(key)

    env = Noisy(terminates=lambda state: state.time >= 16 + 15 * state.cue)
    assert make_collector(env, "auto").engine == ("fused", "environment steps")
    _, steps = collect(env, "vmap", envs=64, steps=64)
    jax.effects_barrier()
    ends = steps.outcome.ended.sum(axis=1)
    assert (ends > 0).mean() > 0.8  # so resetting the batch whenever one ends would save little
    assert len(resets) == 64 + (np.ceil(ends / 4) * 4).sum()
