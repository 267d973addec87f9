import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxes.algorithms.ppo.distributions import Categorical, Gaussian, distribution_of
from jaxes.envs import Box, Discrete, MultiBinary, MultiDiscrete

OUTPUTS = np.array([0.5, -1.0, 2.0])
STD = np.array([0.3, 1.0, 2.0])
GAUSSIAN = Gaussian(Box([0, -5, 2], [1, 3, np.inf], (3,)))


def draw(distribution, log_std):
    noise = distribution.noise(jax.random.key(0), 20_000)
    return jax.vmap(distribution.sample, (None, None, 0))(OUTPUTS, log_std, noise)


def test_gaussian_probability_is_that_of_the_whole_action():
    reference, sample = stats.multivariate_normal(OUTPUTS, np.diag(STD**2)), np.array([0.1, 0, 5])
    log_prob = GAUSSIAN.log_prob(OUTPUTS, jnp.log(STD), sample)
    np.testing.assert_allclose(log_prob, reference.logpdf(sample), rtol=1e-5)


@pytest.mark.parametrize(
    "bounds", [(-1, 1), (3, 50), (2, np.inf), (-3.4e38, 2), (-np.inf, np.inf)], ids=str
)
def test_gaussian_entropy_is_that_of_the_actions_taken(bounds):
    gaussian = Gaussian(Box(*bounds, (1,)))
    quantiles = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    for mean, std in [(0, 0.05), (0, 0.9), (1.5, 0.5), (-2, 0.3), (-0.5, 1.3)]:
        with jax.enable_x64():
            wide = Gaussian(Box(*bounds, (1,), np.float64))
            actions = np.asarray(jax.vmap(wide.action)(mean + std * quantiles[:, None]))[:, 0]
        measured = np.log(np.diff(actions) * len(actions)).mean()  # by the spacing of quantiles
        entropy = gaussian.entropy(jnp.full(1, mean, float), jnp.log(jnp.full(1, std)))
        assert entropy == pytest.approx(measured, abs=0.06)


def test_the_entropy_bonus_cannot_drive_bounded_actions_onto_their_bounds():
    gaussian = Gaussian(Box([-1, 2], [1, 2], (2,)))
    stds = np.geomspace(0.01, 20, 200)
    entropies = jax.vmap(lambda std: gaussian.entropy(jnp.zeros(2), jnp.log(std).repeat(2)))(stds)
    assert 0.8 < stds[entropies.argmax()] < 1  # where tanh's values are nearest to uniform
    assert np.isfinite(jax.grad(gaussian.entropy)(jnp.array([1e4, -1e4]), jnp.zeros(2))).all()


def test_gaussian_samples_have_its_moments_and_their_actions_fill_the_box():
    samples = draw(GAUSSIAN, jnp.log(STD))
    np.testing.assert_allclose(samples.mean(axis=0), OUTPUTS, atol=0.05)
    np.testing.assert_allclose(np.cov(samples.T) / np.outer(STD, STD), np.eye(3), atol=0.03)
    actions = jax.vmap(GAUSSIAN.action)(draw(GAUSSIAN, jnp.full(3, 2.0)))
    np.testing.assert_allclose(actions.min(axis=0), [0, -5, 2], atol=1e-3)
    np.testing.assert_allclose(actions.max(axis=0)[:2], [1, 3], atol=1e-3)


def test_categorical_is_the_softmax():
    distribution, probs = Categorical(Discrete(3)), special.softmax(OUTPUTS)
    log_probs = [distribution.log_prob(OUTPUTS, None, action) for action in range(3)]
    np.testing.assert_allclose(log_probs, np.log(probs), rtol=1e-5)
    np.testing.assert_allclose(distribution.entropy(OUTPUTS, None), stats.entropy(probs), rtol=1e-5)
    np.testing.assert_allclose(np.bincount(draw(distribution, None)) / 20_000, probs, atol=0.01)


def test_the_parts_of_a_nested_space_are_independent_and_each_has_its_own_distribution():
    pair = (MultiDiscrete([3, 2], start=[-1, 5]), Box(-np.inf, np.inf, (1,)))
    joint = distribution_of({"bits": MultiBinary(2), "pair": pair})
    outputs, log_std = np.array([1.0, -2.0, *OUTPUTS, 0.3, -0.3, 4.0]), jnp.log(jnp.array([0.5]))
    on, first, second = special.expit([1, -2]), *map(special.softmax, (OUTPUTS, [0.3, -0.3]))
    normal = stats.norm(4, 0.5)

    noise = joint.noise(jax.random.key(0), 20_000)
    samples = jax.jit(jax.vmap(lambda noise: joint.sample(outputs, log_std, noise)))(noise)
    taken = jax.device_get(jax.vmap(joint.action)(samples))
    bits, (choices, values) = taken["bits"], taken["pair"]
    np.testing.assert_allclose(bits.mean(axis=0), on, atol=0.01)
    np.testing.assert_allclose(np.bincount(choices[:, 0] + 1) / 20_000, first, atol=0.01)
    np.testing.assert_allclose(np.bincount(choices[:, 1] - 5) / 20_000, second, atol=0.01)
    np.testing.assert_allclose([values.mean(), values.std()], [4, 0.5], atol=0.02)
    np.testing.assert_allclose(np.corrcoef(np.c_[bits, choices, values].T), np.eye(5), atol=0.03)

    sample = [np.array([0, 1]), np.array([2, 0]), np.array([3.5])]
    expected = (1 - on[0]) * on[1] * first[2] * second[0] * normal.pdf(3.5)
    assert jax.jit(joint.log_prob)(outputs, log_std, sample) == pytest.approx(np.log(expected))
    entropy = stats.bernoulli(on).entropy().sum() + stats.entropy(first) + stats.entropy(second)
    assert jax.jit(joint.entropy)(outputs, log_std) == pytest.approx(entropy + normal.entropy())


def test_an_action_masked_by_an_infinite_logit_leaves_entropy_and_its_gradient_finite():
    logits = jnp.array([0.0, -jnp.inf, 0.0])
    entropy, gradient = jax.value_and_grad(Categorical(Discrete(3)).entropy)(logits, None)
    np.testing.assert_allclose(entropy, np.log(2), rtol=1e-6)
    np.testing.assert_allclose(gradient, 0, atol=1e-6)
