import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxes.algorithms.ppo.advantages import discounted_sums, generalised_advantages, usable_steps

compiled_advantages = jax.jit(generalised_advantages)


def test_advantages_by_hand():
    # The three columns go on, terminate after the second step, and meet a time limit there.
    rewards = jnp.tile(jnp.array([[1.0], [2.0], [3.0]]), 3)
    values = jnp.tile(jnp.array([[4.0], [2.0], [6.0]]), 3)
    ended = jnp.array([[0, 0, 0], [0, 1, 1], [0, 0, 0]], bool)
    cut_values = jnp.array([[0.0, 0, 0], [0, 0, 10], [8, 8, 8]])
    # The errors are 1 + 1 - 4 = -2; then 2 + 3 - 2, 2 + 0 - 2 or 2 + 5 - 2; then 3 + 4 - 6 = 1.
    expected = [[-2 + 3.25 / 4, -2, -2 + 5 / 4], [3 + 1 / 4, 0, 5], [1, 1, 1]]
    advantages = generalised_advantages(rewards, values, cut_values, ended, 0.5, 0.5)
    np.testing.assert_allclose(advantages, expected)


@settings(max_examples=50)
@given(st.integers(0, 2**32), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_the_lambda_weighted_mean_of_n_step_returns(seed, discount, gae_lambda):
    random, steps = np.random.default_rng(seed), 12
    rewards, values, cut_values = random.normal(size=(3, steps))
    ended = random.random(steps) < 0.2
    expected = np.zeros(steps)
    for start in range(steps):
        last = next(t for t in range(start, steps) if ended[t] or t == steps - 1)
        for stop in range(start, last + 1):
            n = stop - start + 1
            earned = rewards[start : stop + 1] @ discount ** np.arange(n)
            rest = cut_values[stop] if stop == last else values[stop + 1]
            weight = gae_lambda ** (n - 1) * (1 if stop == last else 1 - gae_lambda)
            expected[start] += weight * (earned + discount**n * rest - values[start])
    advantages = compiled_advantages(rewards, values, cut_values, ended, discount, gae_lambda)
    np.testing.assert_allclose(advantages, expected, atol=1e-5)


def test_a_failure_spoils_its_own_episode_and_no_other():
    ended = jnp.array([0, 1, 0, 0, 1, 0, 0], bool)
    failed = jnp.array([0, 0, 0, 0, 1, 0, 0], bool)
    assert usable_steps(failed, ended).tolist() == [True, True, False, False, False, True, True]


def test_discounted_sums_go_on_from_the_last_iteration_and_restart_with_an_episode():
    ended = jnp.array([0, 1, 0, 0], bool)
    sums, start = discounted_sums(jnp.array(4.0), jnp.ones(4), ended, 0.5)
    assert (sums.tolist(), start) == ([3, 2.5, 1, 1.5], 1.5)
