"""CMA-ES (Hansen, 2016) that never decomposes its covariance matrix.

It holds a factor A of C = A A'. A generation draws y = A z, and the usual update is

    C <- a C + sum_i w_i y_i y_i'  =  A (a I + sum_i w_i z_i z_i') A',

with the evolution path as one more z. So A <- A S, where S is the root of the bracket. That
differs from sqrt(a) I only in the span of the z, so S comes from a matrix of the population's
size. The update is exact, costs population x weights^2, and cannot make C indefinite.
"""

import functools
import importlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from evosax.algorithms import CMA_ES
from evosax.algorithms.distribution_based.base import State
from flax import struct
from threadpoolctl import ThreadpoolController

from jaxes.algorithms.es.noise import normal_rows


@struct.dataclass
class CMAState(State):
    std: jax.Array  # the root mean square of a step, since the mean of C's diagonal is kept at 1
    p_std: jax.Array
    p_c: jax.Array  # in the coordinates of z: the textbook's path is A times this
    A: jax.Array
    z: jax.Array  # [member, weight]


class FactoredCMA(CMA_ES):
    """evosax's learning rates, weights and step-size control, around a factored matrix."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _use_one_lapack_thread()

    def _init(self, key: jax.Array, params: Any) -> Any:
        zeros = jnp.zeros(self.num_dims)
        return CMAState(
            mean=zeros,
            std=params.std_init,
            p_std=zeros,
            p_c=zeros,
            A=jnp.eye(self.num_dims),
            z=jnp.zeros((self.population_size, self.num_dims)),
            best_solution=zeros,
            best_fitness=jnp.inf,
            generation_counter=0,
        )

    def _ask(self, key: jax.Array, state: Any, params: Any) -> tuple[jax.Array, Any]:
        z = normal_rows(key, jnp.arange(self.population_size), self.num_dims, state.A.dtype)
        return state.mean + state.std * jnp.inner(z, state.A), state.replace(z=z)

    def _tell(
        self, key: jax.Array, population: Any, fitness: jax.Array, state: Any, params: Any
    ) -> Any:
        """`fitness` has been shaped into recombination weights; the worse half's are negative."""
        z, positive = state.z, jnp.maximum(fitness, 0)
        mean = state.mean + params.c_mean * positive @ (population - state.mean)

        p_std = self.update_p_std(state.p_std, positive @ z, params)
        length = jnp.linalg.norm(p_std)
        steady = self.h_std(length, state.generation_counter, params)
        p_c = self.update_p_c(state.p_c, steady, positive @ z, params)

        active = jnp.where(fitness < 0, fitness * self.num_dims / (z * z).sum(1), fitness)
        kept = 1 + params.c_1 * (self.delta_h_std(steady, params) - 1) - params.c_mu * fitness.sum()
        weights = jnp.append(params.c_mu * active, params.c_1)
        factor, p_c, scale = _update_factor(state.A, kept, weights, z, p_c)

        std = self.update_std(state.std * scale, length, params)
        return state.replace(mean=mean, std=std, p_std=p_std, p_c=p_c, A=factor)


@functools.cache
def _use_one_lapack_thread() -> None:
    """JAX calls SciPy's LAPACK, whose threads wait for each other by spinning.

    On matrices as small as these they gain nothing, and beside a busy core they lose fiftyfold.
    NumPy's wheels have a library of their own, which is left alone.
    """
    importlib.import_module("scipy.linalg")  # loads the library
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if not Path(library.filepath).parent.name.startswith("numpy"):
            library.set_num_threads(1)


def _update_factor(
    factor: jax.Array, kept: jax.Array, weights: jax.Array, z: jax.Array, path: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A S / scale, the path in the new coordinates, and the scale that keeps trace(C) fixed."""
    added, axes = principal_axes(jnp.vstack([z, path]), weights)
    least = jnp.finfo(factor.dtype).eps  # a huge population replaces C whole, and `kept` is 0
    kept = jnp.maximum(kept, least)
    added = jnp.maximum(added, least - kept)
    root, roots = jnp.sqrt(kept), jnp.sqrt(jnp.maximum(kept + added, least))

    moved = factor @ axes
    # Measured, since the rounding error in an assumed trace grows as fast as C shrinks.
    trace = kept * jnp.vdot(factor, factor) + (added * moved * moved).sum()
    scale = jnp.sqrt(trace / len(factor))
    change = jnp.inner(moved * (added / (roots + root) / scale), axes)
    return root / scale * factor + change, axes @ (path @ axes / roots), scale


def principal_axes(rows: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The eigenvalues and eigenvectors of sum_i weights_i rows_i rows_i', within the rows' span."""
    span = _span(rows)
    coordinates = (rows @ span).T
    values, rotation = jnp.linalg.eigh((coordinates * weights) @ coordinates.T)
    return values, span @ rotation


def _span(rows: jax.Array) -> jax.Array:
    """Orthonormal columns that span `rows`, and columns of zeros where those are dependent."""
    if len(rows) >= rows.shape[1]:
        return jnp.eye(rows.shape[1], dtype=rows.dtype)
    # Not QR: LAPACK's threads spin on a tall matrix, and take a hundredfold on a busy machine.
    squares, mixes = jnp.linalg.eigh(rows @ rows.T)
    real = squares > 100 * jnp.finfo(rows.dtype).eps * squares[-1]
    return rows.T @ (mixes * jnp.where(real, jax.lax.rsqrt(squares), 0))
