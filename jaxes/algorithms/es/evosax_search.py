"""evosax's algorithms behind the `Strategy` interface."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from evosax.algorithms.population_based.base import PopulationBasedAlgorithm

from jaxes.algorithms.es.noise import normal_rows
from jaxes.algorithms.es.shaping import failures_last
from jaxes.algorithms.es.strategy import Mutate, Population, Schedule, plain
from jaxes.envs.steady import cast_like, steady_types
from jaxes.trees import choose

# The fields in which evosax's states keep the size and shape of the search.
_SPREAD = {"std", "sigma", "axis_std", "A", "B", "C", "D", "M", "v"}
_SPREAD |= {"p_std", "p_sigma", "p_c", "cumulative_rank_rate"}


@dataclass(frozen=True, eq=False)
class EvosaxSearch:
    """An evosax algorithm as a `Strategy`. `sigma` spreads its first population, if it has one."""

    algorithm: Any
    params: Any
    sigma: Any

    def init(self, key: jax.Array, weights: jax.Array) -> Any:
        def start(key: jax.Array) -> Any:
            centre = weights.astype(float)
            if not self._keeps_population:
                return self.algorithm.init(key, centre, self.params)
            size = self.algorithm.population_size
            noise = normal_rows(key, jnp.arange(size), centre.size, centre.dtype).at[0].set(0)
            unknown = jnp.full(size, jnp.inf)
            return self.algorithm.init(key, centre + self.sigma * noise, unknown, self.params)

        def generation(key: jax.Array, state: Any) -> Any:
            members, state = self.algorithm.ask(key, state, self.params)
            return self.algorithm.tell(key, members, members[:, 0], state, self.params)[0]

        return cast_like(start(key), steady_types(start, generation))

    def ask(self, key: jax.Array, state: Any, mutate: Mutate = plain) -> tuple[Population, Any]:
        with jax.default_matmul_precision("highest"):
            members, asked = self.algorithm.ask(key, state, self.params)
        if self._keeps_population:
            members, asked = choose(_scored(state), (members, asked), (state.population, state))
        return Population(members.__getitem__, members), cast_like(asked, state)

    def tell(self, key: jax.Array, state: Any, population: Population, fitness: jax.Array) -> Any:
        members, cost = population.drawn, -failures_last(fitness)  # evosax minimises
        with jax.default_matmul_precision("highest"):
            told, _ = self.algorithm.tell(key, members, cost, state, self.params)
        # When all members tie, the search moves on at random, and keeps its size and shape.
        flat = cost.min() == cost.max()
        names = _SPREAD.intersection(field.name for field in dataclasses.fields(state))
        told = told.replace(**{n: choose(flat, getattr(state, n), getattr(told, n)) for n in names})
        if self._keeps_population:
            told = choose(
                _scored(state), told, self.algorithm.init(key, members, cost, self.params)
            )
        return cast_like(told, state)

    def solution(self, state: Any) -> jax.Array:
        if self._keeps_population:
            return self.algorithm.get_best_solution(state)
        return self.algorithm.get_mean(state)

    @property
    def _keeps_population(self) -> bool:
        return isinstance(self.algorithm, PopulationBasedAlgorithm)


@dataclass(frozen=True, eq=False)
class MutatedGA(EvosaxSearch):
    """evosax selects and crosses parents, with no noise of its own; `mutate` does the rest."""

    schedule: Schedule

    def ask(self, key: jax.Array, state: Any, mutate: Mutate = plain) -> tuple[Population, Any]:
        parents_key, noise_key = jax.random.split(key)
        chosen, state = super().ask(parents_key, state)
        parents = chosen.drawn
        noise = normal_rows(noise_key, jnp.arange(len(parents)), parents.shape[1], parents.dtype)
        members = parents + mutate(parents, noise, self.schedule(state.generation_counter))
        return Population(members.__getitem__, members), state


def _scored(state: Any) -> jax.Array:
    """Whether the first population has its fitness, which evosax needs before it can breed."""
    return state.best_fitness < jnp.inf
