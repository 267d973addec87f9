import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxes.algorithms.es.shaping import centred_ranks, failures_last, z_scores

centred_ranks, failures_last, z_scores = map(jax.jit, (centred_ranks, failures_last, z_scores))
numbers = st.floats(-(2.0**100), 2.0**100, width=32, allow_subnormal=False) | st.sampled_from(
    [0.0, -0.0, 1.0, -1.0]
)
populations = st.lists(numbers, min_size=8, max_size=8).map(np.float32)
failures = st.lists(st.booleans(), min_size=8, max_size=8).map(np.array)


@given(populations)
def test_ranks_equal_scipys(fitness):
    expected = (scipy.stats.rankdata(fitness) - 1) / 7 - 0.5
    np.testing.assert_allclose(centred_ranks(fitness), expected, atol=1e-6)


def test_z_scores_equal_scipys_where_the_mean_dwarfs_the_spread():
    fitness = np.float32(1e6 + np.array([0, 3, 1, 1, 7, 2, 9, 4]))
    expected = scipy.stats.zscore(np.float64(fitness))
    np.testing.assert_allclose(z_scores(fitness), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [centred_ranks, z_scores])
@pytest.mark.parametrize("value", [0.1, -200.0, 3e38, np.nan])
def test_equal_fitness_has_no_weight(shape, value):
    np.testing.assert_array_equal(shape(jnp.full(8, value)), 0)


@pytest.mark.parametrize("shape", [centred_ranks, z_scores, failures_last])
@given(populations, failures, st.sampled_from([np.nan, np.inf, -np.inf]))
def test_failures_come_last_and_order_is_kept(shape, fitness, failed, value):
    failed[0] = False
    shaped = np.asarray(shape(np.where(failed, np.float32(value), fitness)))
    assert np.isfinite(shaped).all()
    assert shaped[failed].max(initial=-np.inf) < shaped[~failed].min()
    assert (np.diff(shaped[~failed][np.argsort(fitness[~failed])]) >= 0).all()
    if shape is not failures_last:
        assert abs(shaped.sum()) < 1e-5
