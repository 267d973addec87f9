"""Corrections to evosax 0.3, for the algorithms that do not train a network as they stand."""

from typing import Any

import jax
import jax.numpy as jnp
from evosax import algorithms
from evosax.core.fitness_shaping import identity_fitness_shaping_fn

from jaxes.algorithms.es.cma import FactoredCMA, principal_axes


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
    """xNES (Glasmachers et al., 2010): members are mean + std B z, and B <- B expm(rate G / 2).

    evosax exponentiates and multiplies element by element, so its B stays diagonal. It also
    starts both std and B at sigma, which squares it.
    """

    def _init(self, key: Any, params: Any) -> Any:
        return super()._init(key, params).replace(B=jnp.eye(self.num_dims))

    def _ask(self, key: Any, state: Any, params: Any) -> Any:
        members, asked = super()._ask(key, state.replace(B=state.B.T), params)
        return members, asked.replace(B=state.B)

    def _tell(self, key: Any, population: Any, fitness: Any, state: Any, params: Any) -> Any:
        step = state.std * (state.B @ (fitness @ state.z))
        updates, opt_state = self.optimizer.update(-step, state.opt_state, state.mean)
        # G is sum_i fitness_i z_i z_i' less its mean eigenvalue, so its exponential needs only
        # the few axes that the z span.
        values, axes = principal_axes(state.z, fitness)
        level, rate = values.sum() / self.num_dims, params.lr_B / 2
        stretched = state.B + jnp.inner(state.B @ axes * jnp.expm1(rate * values), axes)
        return state.replace(
            mean=state.mean + updates,
            std=state.std * jnp.exp(state.lr_std / 2 * (level - fitness.sum())),
            B=stretched * jnp.exp(-rate * level),
            opt_state=opt_state,
        )


class _FullAMaLGaM(algorithms.iAMaLGaM_Full):
    """iAMaLGaM (Bosman et al., 2013): members are drawn from N(mean, c_mult C).

    evosax starts C at 1, leaves out c_mult, and adds sigma's noise for ever, so it cannot converge.
    Here sigma starts C, and its schedule scales C. The paper ends a search by taking c_mult below
    1 when no member beats the record, which a lucky episode would set off; so it counts from 1.
    """

    def _init(self, key: Any, params: Any) -> Any:
        state = super()._init(key, params)
        return state.replace(C=state.C * state.std**2)

    def _ask(self, key: Any, state: Any, params: Any) -> Any:
        noise_key, shift_key = jax.random.split(key)
        z = jax.random.normal(noise_key, (self.population_size, self.num_dims))
        widening = jnp.maximum(state.c_mult, 1)
        members = state.mean + self._steps(z, widening * state.C)
        shift = self.anticipated_mean_shift
        return shift(shift_key, members, widening, state.mean_shift, params), state

    def _tell(self, key: Any, population: Any, fitness: Any, state: Any, params: Any) -> Any:
        told = super()._tell(key, population, fitness, state, params)
        return told.replace(C=told.C * (told.std / state.std) ** 2)

    def standard_deviation_ratio(self, improved: Any, elites: Any, C: Any, mean: Any) -> Any:
        """How many standard deviations from the mean the improvements lie."""
        return jnp.abs(self._deviations(improved @ (elites - mean) / improved.sum(), C)).max()

    def _steps(self, z: jax.Array, covariance: jax.Array) -> jax.Array:
        return jnp.inner(z, _cholesky(covariance))

    def _deviations(self, step: jax.Array, covariance: jax.Array) -> jax.Array:
        return jax.scipy.linalg.solve_triangular(_cholesky(covariance), step, lower=True)


class _UnivariateAMaLGaM(_FullAMaLGaM, algorithms.iAMaLGaM_Univariate):
    """The same with a diagonal C, kept as a vector."""

    def _steps(self, z: jax.Array, covariance: jax.Array) -> jax.Array:
        return z * jnp.sqrt(covariance)

    def _deviations(self, step: jax.Array, covariance: jax.Array) -> jax.Array:
        return step / jnp.sqrt(covariance)


def _cholesky(covariance: jax.Array) -> jax.Array:
    """Its lower factor, with a little more on the diagonal than rounding can take away."""
    limits, diagonal = jnp.finfo(covariance.dtype), jnp.diag(covariance)
    margin = len(diagonal) * (limits.eps * diagonal + limits.tiny / limits.eps)
    return jnp.linalg.cholesky(covariance + jnp.diag(margin))


class _SelfGuided(algorithms.GuidedES):
    """Guided ES puts a share 1 - alpha of its variance along gradients that the caller supplies.

    Given none, evosax puts it on the first weight. A rollout has none, so alpha is 1 by default;
    a lower one follows the search's own last steps, once it has made them.
    """

    @property
    def _default_params(self) -> Any:
        return super()._default_params.replace(alpha=1.0)

    def _ask(self, key: Any, state: Any, params: Any) -> Any:
        alpha = jnp.where(state.generation_counter < self.subspace_dims, 1, params.alpha)
        return super()._ask(key, state, params.replace(alpha=alpha))

    def _tell(self, key: Any, population: Any, fitness: Any, state: Any, params: Any) -> Any:
        told = super()._tell(key, population, fitness, state, params)
        return told.replace(grad=state.mean - told.mean)


REPAIRED: dict[type, type] = {
    algorithms.CMA_ES: FactoredCMA,
    algorithms.MA_ES: _WeightsFollowFitness,
    algorithms.LM_MA_ES: _LimitedMemory,
    algorithms.Rm_ES: _RankM,
    algorithms.xNES: _ExponentialNES,
    algorithms.iAMaLGaM_Full: _FullAMaLGaM,
    algorithms.iAMaLGaM_Univariate: _UnivariateAMaLGaM,
    algorithms.GuidedES: _SelfGuided,
}
