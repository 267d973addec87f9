from pathlib import Path

import cma
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from evosax.algorithms import CMA_ES
from threadpoolctl import threadpool_info

import jaxes
from tests.algorithms.es.probes import KEY, climb, generation, quick_climb, search_of
from tests.emitters import usual_jit

SIZE, POPULATION, SIGMA, TARGET = 10, 16, 0.5, 1e-6
SCALES = 1e6 ** np.linspace(0, 1, SIZE, dtype=np.float32)
COSTS = {
    "sphere": (lambda x: (x * x).sum(), 1.0, 200),
    "ellipsoid": (lambda x: (SCALES * x * x).sum(), 1.0, 500),
    "rosenbrock": (
        lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
        0.0,
        700,
    ),
}


def pycma_evaluations(cost, start, seed):
    options = {"popsize": POPULATION, "seed": seed, "ftarget": TARGET, "verbose": -9}
    result = cma.CMAEvolutionStrategy([start] * SIZE, SIGMA, options).optimize(cost).result
    return result.evaluations if result.fbest <= TARGET else np.inf


@pytest.mark.parametrize(("cost", "start", "generations"), COSTS.values(), ids=COSTS)
def test_it_needs_as_many_evaluations_as_pycma(cost, start, generations):
    search = search_of("cma-es", SIZE, population=POPULATION, sigma=SIGMA)
    fitness = lambda key: climb(
        search, lambda x: -cost(x), jnp.full(SIZE, start), generations, key
    )[1][1]
    reached = -jax.jit(jax.vmap(fitness))(jax.random.split(KEY, 7)).max(2) <= TARGET
    ours = np.where(reached.any(1), (reached.argmax(1) + 1) * POPULATION, np.inf)
    theirs = [pycma_evaluations(cost, start, seed) for seed in range(1, 8)]
    assert np.median(ours) == pytest.approx(np.median(theirs), rel=0.25)


@pytest.mark.parametrize(("size", "population"), [(12, 6), (4, 40)])
def test_the_factor_follows_evosaxs_update_of_the_whole_matrix(size, population):
    def both(key):
        fitness_of = lambda x: -((jnp.linspace(1, 3, size) * x - 1) ** 2).sum()

        def step(pair, key):
            after, told = generation(search, fitness_of, key, pair[1])
            return (pair[1], after), told

        start = (search.init(key, jnp.zeros(size)),) * 2
        (state, after), (members, fitness) = jax.lax.scan(step, start, jax.random.split(key, 7))
        covariance = state.A @ state.A.T
        squares, axes = jnp.linalg.eigh(covariance)
        # The same search in evosax's terms, where the step-size path is in C's own axes.
        before = stock.init(key, state.mean, search.params).replace(
            std=state.std,
            p_std=(axes / squares**0.5) @ axes.T @ state.A @ state.p_std,
            p_c=state.A @ state.p_c,
            C=covariance,
            B=axes,
            D=squares**0.5,
            generation_counter=state.generation_counter,
        )
        return after, stock.tell(key, members[-1], -fitness[-1], before, search.params)[0]

    with jax.enable_x64():
        search = search_of("cma-es", size, population=population)
        stock = CMA_ES(population, jnp.zeros(size))
        ours, theirs = jax.device_get(usual_jit(both)(jax.random.key(0)))
    factor = ours.std * ours.A
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-12)
    np.testing.assert_allclose(factor @ factor.T, theirs.std**2 * theirs.C, atol=1e-12)
    np.testing.assert_allclose(factor @ ours.p_c, theirs.std * theirs.p_c, atol=1e-12)
    assert (ours.A**2).sum() == pytest.approx(size)


def test_nearly_equal_returns_do_not_collapse_sigma():
    search = search_of("cma-es", 50, population=64, sigma=1.0)
    rare = lambda x: (jnp.sin(1e3 * x.sum()) > 0.98).astype(float)
    state, (_, fitness) = quick_climb(search, rare, jnp.zeros(50), 60)
    assert fitness.any(1).mean() > 0.9
    assert 0.3 < state.std < 3


@pytest.mark.parametrize("population", [2, 300])
def test_long_runs_stay_finite_on_an_endless_slope_a_ridge_and_noise(population):
    search = search_of("cma-es", 4, population=population)

    def last_state(kind):
        fitness_of = lambda x: jnp.stack([x[0], -(x[0] ** 2), jnp.sin(1e3 * x.sum())])[kind]
        return climb(search, fitness_of, jnp.ones(4), 2000)[0]

    states = jax.jit(jax.vmap(last_state))(jnp.arange(3))
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(states))


def test_lapack_is_left_one_thread():
    jaxes.search("cma-es", np.zeros(3))
    threads = {Path(x["filepath"]).parent.name: x["num_threads"] for x in threadpool_info()}
    assert threads["scipy.libs"] == 1
