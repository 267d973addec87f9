import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxes.envs import Box, Discrete
from jaxes.policies.actions import to_action

OUTPUTS = np.concatenate([[-np.inf, -1e30], np.linspace(-30, 30, 601), [1e30, np.inf]])


def actions(space):
    return np.asarray(jax.vmap(lambda x: to_action(space, x))(jnp.asarray(OUTPUTS)[:, None]))[:, 0]


@settings(max_examples=30)
@given(st.floats(-1e3, 1e3, width=32, allow_subnormal=False), st.floats(0.125, 1e3, width=32))
def test_a_bounded_box_is_covered_and_never_left(low, width):
    low, high = np.float32(low), np.float32(low + width)
    taken = actions(Box.of(low, high, (1,)))
    assert low <= taken.min() and taken.max() <= high
    np.testing.assert_allclose([taken[0], taken[-1]], [low, high], atol=2e-4)
    assert np.abs(np.diff(taken)).max() < 0.06 * width


def test_missing_bounds_leave_that_side_open():
    np.testing.assert_array_equal(actions(Box.of(-np.inf, np.inf, (1,))), np.float32(OUTPUTS))
    above, below = actions(Box.of(2, np.inf, (1,))), actions(Box.of(-3.4e38, 2, (1,)))
    assert (above.min(), below.max()) == (2, 2)
    assert above[-2] > 1e29 and below[1] < -1e29


def test_each_element_has_its_own_bounds():
    space = Box.of([[0, -5]], [[1, -3]], (1, 2))
    np.testing.assert_array_equal(to_action(space, jnp.zeros(2)), [[0.5, -4]])


def test_an_integer_box_reaches_every_value():
    assert set(actions(Box.of(-1, 3, (1,), np.int32)).tolist()) == {-1, 0, 1, 2, 3}


def test_the_largest_logit_is_taken():
    assert to_action(Discrete(3), jnp.array([0.1, 2.0, -1.0])) == 1
