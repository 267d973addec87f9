import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxes.algorithms.ppo.actor_critic import Decision, Review, Weights
from jaxes.algorithms.ppo.learner import clip_gradient
from jaxes.algorithms.ppo.loss import Experience, Objective


def evaluate(ratio=1.0, advantage=0.0, value=0.0, target=0.0, value_clip=0.0, usable=True):
    """One step that had the log-probability -2 and the value 0: loss, parts and gradient."""
    then = Decision(None, jnp.array(-2.0), jnp.array(0.0))
    step = Experience(None, then, advantage, target, False, usable)
    now = Review(jnp.log(ratio) - 2, jnp.array(3.0), jnp.array(value))
    objective = Objective(0.2, value_clip, value_weight=0.5, entropy_weight=0.1)
    (loss, parts), gradient = jax.value_and_grad(objective, has_aux=True)(now, step)
    return loss, parts, gradient


@pytest.mark.parametrize(
    ("ratio", "advantage", "gain", "slope"),
    [
        (1.1, 2.0, 2.2, 2.2),
        (1.5, 2.0, 2.4, 0),  # a good action is likely enough
        (0.5, 2.0, 1.0, 1.0),  # a change the wrong way is never clipped
        (0.5, -2.0, -1.6, 0),
        (1.5, -2.0, -3.0, -3.0),
    ],
)
def test_clipped_surrogate(ratio, advantage, gain, slope):
    _, parts, gradient = evaluate(ratio, advantage)
    np.testing.assert_allclose([-parts["policy_loss"], -gradient.log_prob], [gain, slope], 1e-5)
    assert parts["clip_fraction"] == (ratio != 1.1)
    np.testing.assert_allclose(parts["kl"], ratio - 1 - np.log(ratio), atol=1e-6)


@pytest.mark.parametrize(
    ("value", "value_clip", "error", "slope"),
    [(3.0, 0.0, -1, -1), (0.5, 1.0, -3.5, -3.5), (3.0, 1.0, -3, 0), (-3.0, 1.0, -7, -7)],
)
def test_clipped_value_loss(value, value_clip, error, slope):
    _, parts, gradient = evaluate(value=value, target=4.0, value_clip=value_clip)
    np.testing.assert_allclose([parts["value_loss"], gradient.value], [error**2 / 2, slope / 2])


def test_the_loss_weighs_its_parts_and_pays_for_entropy():
    loss, _, _ = evaluate(advantage=1.0, target=4.0)
    np.testing.assert_allclose(loss, -1 + 0.5 * 8 - 0.1 * 3, rtol=1e-6)


def test_an_unusable_step_counts_for_nothing_whatever_its_ratio():
    loss, _, gradient = evaluate(jnp.inf, advantage=1.0, target=4.0, usable=False)
    assert loss == 0
    assert gradient == (0, 0, 0)


@pytest.mark.parametrize(
    ("longest", "expected"), [(1.0, (0.6, 0.8, 1)), (10.0, (3, 4, 10)), (0.0, (3, 4, 100))]
)
def test_each_networks_gradient_is_clipped_alone(longest, expected):
    clipped, finite = clip_gradient(Weights(*jnp.array([3.0, 4.0, 100.0])), longest)
    np.testing.assert_allclose(clipped, expected, rtol=1e-6)
    assert finite
