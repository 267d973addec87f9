import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.stats

from jaxes.algorithms.es import openai_es
from jaxes.algorithms.es.noise import normal_rows
from jaxes.algorithms.es.openai_es import OpenAIES
from jaxes.rollouts import memory
from jaxes.sharding.devices import Devices
from tests.algorithms.es.probes import KEY, generation, quick_climb, search_of

START = jnp.array([1.0, -2.0, 0.5])
flat = lambda weights: 7.0


def unshaped(population):
    return OpenAIES(population, lambda _: 0.1, optax.sgd(1.0), lambda fitness: fitness)


def first_generation(search, fitness_of):
    first = lambda: generation(search, fitness_of, KEY, search.init(KEY, START))
    return jax.jit(first)()


def test_the_update_is_the_known_gradient_of_a_quadratic():
    curvature = jnp.array([1.0, 0.5, 3.0])
    state, _ = first_generation(unshaped(40_000), lambda x: -(curvature * x * x).sum())
    np.testing.assert_allclose(state.mean - START, -2 * curvature * START, atol=0.1)


@pytest.mark.parametrize("shaping", ["ranks", "z-scores"])
def test_a_shaped_update_points_uphill(shaping):
    search = search_of("openai-es", 3, population=4000, shaping=shaping, optimizer=optax.sgd(1.0))
    slope = jnp.array([3.0, 0.0, -4.0])
    step = first_generation(search, slope.dot)[0].mean - START
    assert step @ slope / (5 * np.linalg.norm(step)) > 0.99


def test_members_come_in_mirrored_pairs():
    _, (members, _) = first_generation(unshaped(2000), flat)
    np.testing.assert_allclose(members[0::2] - START, START - members[1::2], atol=1e-6)
    np.testing.assert_allclose(members.std(0), 0.1, rtol=0.1)


def test_noise_is_gaussian_and_a_function_of_key_and_row():
    noise = normal_rows(KEY, jnp.arange(200), 200, jnp.float32)
    assert scipy.stats.kstest(np.ravel(noise), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(noise) - np.eye(200)).max() < 0.35
    some = jnp.array([150, 3])
    np.testing.assert_array_equal(normal_rows(KEY, some, 200, jnp.float32), noise[some])
    assert (normal_rows(jax.random.key(1), some, 200, jnp.float32) != noise[some]).all()


def test_noise_that_does_not_fit_is_drawn_again_with_the_same_result(monkeypatch):
    held, (members, _) = first_generation(unshaped(22), jnp.sum)
    monkeypatch.setattr(memory, "rows_that_fit", lambda _: 4)
    redrawn, (same_members, _) = first_generation(unshaped(22), jnp.sum)
    np.testing.assert_allclose(same_members, members, atol=1e-6)
    np.testing.assert_allclose(redrawn.mean, held.mean, atol=1e-5)


def test_the_update_is_built_from_the_steps_that_were_applied():
    search, only_first = unshaped(8), jnp.array([1.0, 0.0, 0.0])
    mutate = lambda parents, noise, sigma: 5 * sigma * noise * only_first
    population, state = search.ask(KEY, search.init(KEY, START), mutate)
    steps = population.weights(slice(None)) - START
    fitness = jnp.arange(8.0)
    moved = search.tell(KEY, state, population, fitness).mean - START
    np.testing.assert_allclose(moved, fitness @ steps / (8 * 0.1**2), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("shaping", ["ranks", "z-scores"])
def test_equal_returns_leave_the_mean_where_it_is(shaping):
    state, _ = quick_climb(search_of("openai-es", 3, shaping=shaping), flat, START, 5)
    np.testing.assert_array_equal(state.mean, START)


def test_weight_decay_shrinks_the_mean():
    search = search_of("openai-es", 3, weight_decay=0.2, optimizer=optax.sgd(0.5))
    state, _ = quick_climb(search, flat, START, 3)
    np.testing.assert_allclose(state.mean, START * 0.9**3, rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "sigmas"),
    [
        ({"sigma": 0.8, "sigma_decay": 0.25, "decay_iterations": 2}, [0.8, 0.4, 0.2, 0.2]),
        ({"sigma": optax.linear_schedule(1.0, 0.0, 2)}, [1.0, 0.5, 0.0, 0.0]),
    ],
)
def test_sigma_follows_its_schedule(settings, sigmas):
    search = search_of("openai-es", 3, population=2000, **settings)
    state, (members, _) = quick_climb(search, jnp.sum, START, 4)
    np.testing.assert_allclose(members.std(1).mean(1), sigmas, rtol=0.05, atol=1e-4)
    assert np.isfinite(state.mean).all()


def test_the_learning_rate_falls():
    settings = {"learning_rate": 0.4, "learning_rate_decay": 0.25, "decay_iterations": 2}
    _, (members, _) = quick_climb(
        search_of("openai-es", 3, population=2000, **settings), jnp.sum, START, 5
    )
    # On a constant slope, each of Adam's steps is as long as its rate.
    np.testing.assert_allclose(np.diff(members.mean((1, 2))), [0.4, 0.2, 0.1, 0.1], rtol=0.02)


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adamw(0.1),
        optax.sgd(0.01, momentum=0.5),
        optax.chain(optax.clip_by_global_norm(1.0), optax.lion(optax.linear_schedule(0.2, 0, 60))),
    ],
    ids=["adamw", "momentum", "chain"],
)
def test_any_optax_optimizer_finds_the_top(optimizer):
    search = search_of("openai-es", 3, population=32, optimizer=optimizer)
    state, _ = quick_climb(search, lambda x: -(x * x).sum(), START, 80)
    assert np.abs(state.mean).max() < 0.2


@pytest.mark.parametrize(("devices", "held"), [(2, 99), (3, 99), (5, 99), (16, 99), (3, 2)])
def test_devices_that_each_draw_their_share_make_the_update_of_one(monkeypatch, devices, held):
    alone, (members, fitness) = first_generation(unshaped(22), jnp.sum)
    monkeypatch.setattr(openai_es, "_LEAST_NOISE_TO_DIVIDE", 1)
    monkeypatch.setattr(memory, "rows_that_fit", lambda _: held)
    search = dataclasses.replace(unshaped(22), devices=Devices("device"))
    ask_key, tell_key = jax.random.split(KEY)

    def on_one_device():
        population, state = search.ask(ask_key, search.init(KEY, START))
        assert len(population.drawn(slice(None))) <= 11 // devices + 1
        share = jnp.minimum(search.devices.share(22), 21)
        return population.weights(share), search.tell(tell_key, state, population, fitness).mean

    played, means = jax.jit(jax.vmap(on_one_device, axis_name="device", axis_size=devices))()
    np.testing.assert_allclose(played.reshape(-1, 3)[:22], members, atol=1e-6)
    np.testing.assert_allclose(means, np.tile(alone.mean, (devices, 1)), atol=1e-5)
