import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from evosax import algorithms
from scipy.linalg import expm

from jaxes.algorithms.es import strategy_names
from tests.algorithms.es.probes import (
    KEY,
    generation,
    quick_climb,
    run,
    search_of,
    small_es,
)
from tests.emitters import usual_jit

SIZE = 20
START = jnp.ones(SIZE)


def test_a_generation_equals_evosaxs_own_on_the_negated_return():
    settings = {"sigma": 0.3, "optimizer": optax.sgd(0.1), "strategy_args": {"std_lr": 0.7}}
    search = search_of("pgpe", SIZE, **settings)
    ours, (members, fitness) = generation(search, jnp.sum, KEY, search.init(KEY, START))

    stock = algorithms.PGPE(16, START, optimizer=optax.sgd(0.1))
    params = stock.default_params.replace(std_init=0.3, std_lr=0.7)
    asked, state = stock.ask(jax.random.split(KEY)[0], stock.init(KEY, START, params), params)
    theirs, _ = stock.tell(KEY, asked, -fitness, state, params)
    np.testing.assert_allclose(members, asked, atol=1e-6)
    np.testing.assert_allclose([ours.mean, ours.std], [theirs.mean, theirs.std], atol=1e-6)


def test_constructor_arguments_and_the_elite_ratio_are_passed_on():
    assert search_of("asebo", SIZE, strategy_args={"subspace_dims": 3}).algorithm.subspace_dims == 3
    weights = search_of("simple-es", SIZE, strategy_args={"elite_ratio": 0.25}).params.weights
    np.testing.assert_array_equal(weights, [0.25] * 4 + [0] * 12)


def test_the_users_own_subclass_runs():
    class Upward(algorithms.HillClimbing):
        def __init__(self, lift=0.0, **stock):
            super().__init__(**stock)
            self.lift = lift

        def _ask(self, key, state, params):
            members, state = super()._ask(key, state, params)
            return members + self.lift, state

    algo = small_es(strategy=Upward, sigma=1e-6, strategy_args={"lift": 10.0})
    assert (algo.name, algo.custom) == ("Upward", ("strategy",))
    assert algo.agent(run(algo, 1)[0]).params["params"]["Dense_0"]["bias"][0] == pytest.approx(10)


@pytest.mark.parametrize("strategy", strategy_names()[1:])
def test_sigma_is_the_first_noise_on_each_weight(strategy):
    search = search_of(strategy, SIZE, sigma=0.01)
    first = jax.vmap(lambda keys: search.ask(keys[0], search.init(keys[1], START))[0].drawn)
    members = jax.jit(first)(jax.random.split(KEY, (400, 2)))
    np.testing.assert_allclose(members.std((0, 1)), 0.01, rtol=0.1)


@pytest.mark.parametrize("strategy", ["xnes", "iamalgam-full", "ma-es", "cma-es"])
def test_a_full_matrix_solves_a_rotated_ellipsoid_and_stays_there(strategy):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]
    depth = lambda x: -(1e6 ** jnp.linspace(0, 1, 10) * (rotation @ x) ** 2).sum()
    _, (_, fitness) = quick_climb(
        search_of(strategy, 10, sigma=0.5), depth, jnp.full(10, 3.0), 2500
    )
    assert fitness[1200:].min() > -1e-8


def test_xnes_multiplies_by_the_matrix_exponential():
    search = search_of("xnes", SIZE, sigma=0.3)
    state = search.init(KEY, START).replace(B=jax.random.normal(KEY, (SIZE, SIZE)))
    after, (members, fitness) = generation(search, jnp.sum, KEY, state)
    z = np.linalg.solve(np.float64(state.B), np.float64(members - START).T / 0.3).T
    weights = np.asarray(search.params.weights)[np.argsort(np.argsort(-fitness))]
    gradient = z.T * weights @ z
    gradient -= np.trace(gradient) / SIZE * np.eye(SIZE)
    expected = np.asarray(state.B) @ expm(float(search.params.lr_B) / 2 * gradient)
    np.testing.assert_allclose(after.B, expected, atol=1e-4)
    np.testing.assert_allclose(after.mean, START + weights @ (members - START), atol=1e-4)


def test_guided_es_can_follow_its_own_last_step():
    search = search_of("guided-es", SIZE, sigma=0.01, strategy_args={"alpha": 0.0})
    _, (members, _) = quick_climb(search, jnp.sum, START, 2)
    step, noise = np.diff(members.mean(1), axis=0)[0], members[1] - members[1].mean(0)
    along = np.abs(noise @ step) / np.linalg.norm(step)
    np.testing.assert_allclose(along, np.linalg.norm(noise, axis=1), atol=1e-4)


@pytest.mark.parametrize("strategy", ["cma-es", "sep-cma-es", "discovered-es", "mr15-ga"])
def test_equal_returns_keep_the_search_as_wide_and_add_no_bias(strategy):
    search = search_of(strategy, SIZE, sigma=1.0)
    state, (members, _) = quick_climb(search, lambda x: -200.0, jnp.zeros(SIZE), 60)
    np.testing.assert_allclose(state.std, 1)
    assert members[-1].std(0).mean() > 0.8
    drift = search.solution(state)
    assert abs(drift.mean()) <= 4 * drift.std() / SIZE**0.5


@pytest.mark.parametrize(
    ("strategy", "size", "population", "narrowness", "generations"),
    [
        ("ma-es", 20, 16, 1e4, 600),
        ("lm-ma-es", 100, 16, 1e4, 8000),
        ("lm-ma-es", 20, 64, 1, 200),
        ("rm-es", 20, 16, 1, 300),
    ],
)
def test_repaired_strategies_reach_the_end_of_a_valley(
    strategy, size, population, narrowness, generations
):
    scales = jnp.full(size, narrowness).at[0].set(1)
    search = search_of(strategy, size, population=population, sigma=1.0)
    depth = lambda x: -(scales * x * x).sum()
    state, _ = quick_climb(search, depth, jnp.full(size, 30.0), generations, jit=usual_jit)
    assert np.abs(state.mean).max() < 0.01
