import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxes.policies import Moments, RunningStats

BLANK = jnp.zeros(2)


def moments_of(episode):
    return jax.lax.scan(lambda m, x: (m.add(x), None), Moments.empty(BLANK), episode)[0]


@jax.jit
def stats_of(batches, keep):
    """`batches` is [batch, episode, time, feature]."""

    def update(stats, batch):
        return stats.update(jax.vmap(moments_of)(batch).pooled(keep)), None

    return jax.lax.scan(update, RunningStats.empty(BLANK), batches)[0]


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([0.0, -3.0, 1e4]), st.sampled_from([0.1, 1.0, 1e3]))
def test_they_equal_float64_even_far_from_zero(seed, mean, spread):
    samples = np.random.default_rng(seed).normal(mean, spread, (3, 4, 50, 2)).astype(np.float32)
    stats = stats_of(samples, np.ones(4, bool))
    exact = samples.astype(np.float64).reshape(-1, 2)
    np.testing.assert_allclose(stats.mean[0], exact.mean(axis=0), rtol=3e-7, atol=1e-6 * spread)
    np.testing.assert_allclose(
        stats.variance[0], exact.var(axis=0), rtol=1e-2 if mean > 9 else 1e-5
    )


def test_a_constant_feature_becomes_zero():
    constants = np.float32([0.0, 12345.678])
    stats = stats_of(np.broadcast_to(constants, (3, 4, 50, 2)), np.ones(4, bool))
    np.testing.assert_array_equal(stats.normalize(constants), [0, 0])
    assert np.abs(stats.normalize(constants + 1e6)).max() <= 10


@pytest.mark.parametrize("unit", [1e-12, 1e-5, 1e5, 1e12])
def test_the_unit_does_not_matter(unit):
    samples = np.random.default_rng(0).normal(1, 0.01, (3, 4, 50, 2)).astype(np.float32)
    standard = stats_of(unit * samples, np.ones(4, bool)).normalize(unit * samples)
    expected = (samples - samples.mean(axis=(0, 1, 2))) / samples.std(axis=(0, 1, 2))
    np.testing.assert_allclose(standard, expected, atol=1e-3)


def test_a_feature_is_a_flag_until_it_takes_another_value_in_a_sound_episode():
    samples = np.float32(np.random.default_rng(0).random((3, 4, 50, 2)) < 0.02)
    samples[0, 0, 0, 0], samples[0, 1, 0, 1] = 0.999, np.nan
    stats = stats_of(samples, np.array([True, False, True, True]))
    first, second = stats.normalize(np.eye(2)).T
    assert first[0] > 5 and second.tolist() == [0, 1]


def test_a_failed_episode_is_left_out():
    samples = np.random.default_rng(0).normal(size=(3, 4, 50, 2)).astype(np.float32)
    samples[:, 1, 7] = np.nan
    stats = stats_of(samples, np.array([True, False, True, True]))
    np.testing.assert_allclose(
        stats.variance[0], samples[:, [0, 2, 3]].var(axis=(0, 1, 2)), rtol=1e-5
    )
    np.testing.assert_array_equal(
        stats_of(samples, np.zeros(4, bool)).normalize(BLANK + 50), [50, 50]
    )


def test_a_square_that_overflows_does_not_poison_them():
    samples = np.random.default_rng(0).normal(size=(3, 4, 50, 2)).astype(np.float32)
    samples[1, 0, 3, 0] = 1e30
    assert 0.8 < stats_of(samples, np.ones(4, bool)).variance[0, 0] < 1.2


def test_they_keep_moving_past_ten_billion_steps():
    start = RunningStats.empty(BLANK).update(
        Moments(jnp.float32(2e10), BLANK + 5, BLANK + 2e10, BLANK + 1)
    )
    batch = Moments(jnp.float32(100), BLANK + 6, BLANK + 100, BLANK + 1)  # 5e-9 of the total
    stats = jax.lax.fori_loop(0, 200_000, lambda _, stats: stats.update(batch), start)
    share = 2e7 / (2e10 + 2e7)
    np.testing.assert_allclose(stats.samples[0], 2e10 + 2e7, rtol=2e-7)
    np.testing.assert_allclose(stats.mean[0], 5 + share, rtol=2e-7)
    np.testing.assert_allclose(stats.variance[0], 1 + share * (1 - share), rtol=2e-7)
