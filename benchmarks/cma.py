"""CMA-ES's own cost, on a function that costs nothing: `python -m benchmarks 'cma/*'`."""

import functools
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Comparison, Contender

WEIGHTS, POPULATION, SIGMA = 3716, 64, 0.5


def with_jax(factored: bool, block: int) -> Iterator[tuple[float, None]]:
    import jax
    import jax.numpy as jnp
    from evosax.algorithms import CMA_ES

    from jaxes.algorithms.es.evosax_build import build_evosax
    from jaxes.settings.es import ESSettings

    key, start = jax.random.key(0), jnp.ones(WEIGHTS)
    if factored:
        search = build_evosax(
            "cma-es", CMA_ES, WEIGHTS, ESSettings(population=POPULATION), lambda _: SIGMA, None
        )
        state = search.init(key, start)
    else:
        stock = CMA_ES(POPULATION, start)
        params = stock.default_params.replace(std_init=jnp.float32(SIGMA))
        state = stock.init(key, start, params)

    def generation(key: jax.Array, state: object) -> tuple[jax.Array, object]:
        key, ask_key = jax.random.split(key)
        if factored:
            population, state = search.ask(ask_key, state)
            return key, search.tell(key, state, population, -(population.drawn**2).sum(1))
        members, state = stock.ask(ask_key, state, params)
        return key, stock.tell(key, members, (members**2).sum(1), state, params)[0]

    compiled = jax.jit(generation).lower(key, state).compile()
    while True:
        for _ in range(block):
            key, state = jax.block_until_ready(compiled(key, state))
        yield block, None


def with_pycma() -> Iterator[tuple[float, None]]:
    """It decomposes its matrix now and then, so a block runs from one time to the next."""
    import cma

    options = {"popsize": POPULATION, "seed": 1, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.ones(WEIGHTS), SIGMA, options)
    while True:
        generations, decompositions = search.countiter, search.sm.count_eigen
        while search.sm.count_eigen == decompositions:
            members = search.ask()
            search.tell(members, [member @ member for member in members])
        yield search.countiter - generations, None


def comparisons(on_cpu: bool) -> Iterator[Comparison]:
    contenders = [
        Contender("jaxes", functools.partial(with_jax, factored=True, block=10), is_peer=False),
        Contender("pycma", with_pycma),
        Contender("evosax", functools.partial(with_jax, factored=False, block=1)),
    ]
    yield Comparison(f"cma/weights-{WEIGHTS}", contenders, unit="gens")
