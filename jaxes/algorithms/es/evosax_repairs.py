"""Corrections to evosax 0.3, for the algorithms that do not train a network as they stand."""

from typing import Any

import jax
import jax.numpy as jnp
from evosax import algorithms
from evosax.core.fitness_shaping import identity_fitness_shaping_fn

from jaxes.algorithms.es.cma import FactoredCMA


def weights_by_rank(population: Any, fitness: jax.Array, state: Any, params: Any) -> jax.Array:
    """Give out every recombination weight once, with ties in the order that they were drawn.

    evosax gives members that tie the weight of their mean rank. The weights then sum to far less
    than 1, which the step-size control takes for a reason to shrink.
    """
    return jnp.zeros_like(params.weights).at[jnp.argsort(fitness)].set(params.weights)


class _WeightsFollowFitness(algorithms.MA_ES):
    """evosax adapts the matrix with the weights in rank order but the members unsorted."""

    def _tell(self, key: Any, population: Any, fitness: Any, state: Any, params: Any) -> Any:
        return super()._tell(key, population, fitness, state, params.replace(weights=fitness))


class _LimitedMemory(_WeightsFollowFitness, algorithms.LM_MA_ES):
    """Its fastest rate is population / weights, and the root of rate * (2 - rate) must be real."""

    @property
    def _default_params(self) -> Any:
        params = super()._default_params
        return params.replace(c_c=jnp.minimum(params.c_c, 1))


class _RankM(algorithms.Rm_ES):
    """Its step size follows the fitness of two generations, but evosax compares their weights."""

    def __init__(self, population_size: int, solution: Any, m: int = 1) -> None:
        super().__init__(population_size, solution, m, identity_fitness_shaping_fn)

    def update_mean(self, population: Any, fitness: Any, mean: Any, std: Any, params: Any) -> Any:
        weights = weights_by_rank(population, fitness, None, params)
        return super().update_mean(population, weights, mean, std, params)


class _ExponentialNES(algorithms.xNES):
    """evosax puts std_init in both the step size and the matrix, which squares it."""

    def _init(self, key: Any, params: Any) -> Any:
        return super()._init(key, params).replace(B=jnp.eye(self.num_dims))


class _StartsAtSigma(algorithms.iAMaLGaM_Full):
    """evosax starts at a variance of 1, whatever the schedule says."""

    def _init(self, key: Any, params: Any) -> Any:
        state = super()._init(key, params)
        return state.replace(C=state.C * state.std**2)


class _UnivariateAtSigma(_StartsAtSigma, algorithms.iAMaLGaM_Univariate):
    pass


REPAIRED: dict[type, type] = {
    algorithms.CMA_ES: FactoredCMA,
    algorithms.MA_ES: _WeightsFollowFitness,
    algorithms.LM_MA_ES: _LimitedMemory,
    algorithms.Rm_ES: _RankM,
    algorithms.xNES: _ExponentialNES,
    algorithms.iAMaLGaM_Full: _StartsAtSigma,
    algorithms.iAMaLGaM_Univariate: _UnivariateAtSigma,
}
