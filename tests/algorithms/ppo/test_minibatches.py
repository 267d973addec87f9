import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxes.algorithms.ppo.minibatches import check_sizes, minibatch_indices, take_steps
from jaxes.errors import JaxesError
from jaxes.settings.ppo import PPOSettings
from jaxes.sharding.devices import Devices


@pytest.fixture(scope="module")
def deals():
    keys = jax.random.split(jax.random.key(0), 2000)
    return np.asarray(jax.jit(jax.vmap(lambda key: minibatch_indices(key, 24, 4, Devices())))(keys))


def test_an_epoch_uses_every_step_once(deals):
    assert (np.sort(deals.reshape(-1, 24)) == np.arange(24)).all()


def test_any_step_meets_any_minibatch_and_any_step_of_another_block(deals):
    chosen = np.eye(24)[deals].sum(axis=2)  # [epoch, minibatch, step]
    np.testing.assert_allclose(chosen.mean(axis=0), 1 / 4, atol=0.04)
    with_first = np.einsum("em,ems->s", chosen[..., 0], chosen) / len(deals)
    np.testing.assert_allclose(with_first[4:], 1 / 4, atol=0.04)


def test_steps_are_numbered_one_environment_after_another():
    steps = jnp.array([[0, 10, 20], [1, 11, 21]])
    assert take_steps(steps, jnp.array([0, 1, 2, 5])).tolist() == [[0, 1, 10, 21]]


@settings(max_examples=300)
@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 12), st.booleans(), st.integers(1, 4))
def test_sizes_pass_if_they_divide_or_the_error_gives_the_nearest_that_do(
    envs, unroll, minibatches, recurrent, devices
):
    def divides(envs):
        cards = envs // devices * (1 if recurrent else unroll)
        return envs % devices == 0 and cards % minibatches == 0

    chosen = PPOSettings(num_envs=envs, unroll=unroll, minibatches=minibatches)
    if divides(envs):
        check_sizes(chosen, recurrent, devices)
        return
    with pytest.raises(JaxesError, match="do not divide") as error:
        check_sizes(chosen, recurrent, devices)
    offered = [int(n) for n in re.findall(r"\d+", str(error.value).split(";")[1])]
    good = [n for n in range(1, 100) if divides(n)]
    assert offered == [n for n in good if n < envs][-1:] + [n for n in good if n > envs][:1]
