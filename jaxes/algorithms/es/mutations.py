"""Safe mutations (Lehman et al., 2018): scale a step by how much it changes the policy's outputs.

J is the Jacobian of the outputs (logits, or values before squashing) in the weights, and means
are over the reference observations. Each mutation maps one parent's unit noise to its step.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.algorithms.es.reference import Reference
from jaxes.policies import Policy, RunningStats
from jaxes.rollouts import memory

LARGEST_STEP = 3.0
_LEAST_SENSITIVITY = 0.01
_LARGEST_LOG_MOVE = 4.0  # of the line search's scale, in one round


@dataclass(frozen=True, eq=False)
class SafeMutation:
    """A `Mutate` for one generation's reference observations."""

    name: str
    rounds: int
    policy: Policy
    stats: RunningStats | None
    reference: Reference

    @jax.default_matmul_precision("highest")  # TF32 would swamp a small change of the outputs
    def __call__(self, parents: jax.Array, noise: jax.Array, sigma: Any) -> jax.Array:
        def step(parent: jax.Array, noise: jax.Array) -> jax.Array:
            return _clip(MUTATIONS[self.name](self, parent, noise, sigma)).astype(noise.dtype)

        def steps(rows: memory.Rows) -> jax.Array:
            if parents.ndim == 1:
                return jax.vmap(step, (None, 0))(parents, noise[rows])
            return jax.vmap(step)(parents[rows], noise[rows])

        largest = max(memory.temporary_bytes(step, noise[0], noise[0]))
        return memory.map_chunks(steps, len(noise), memory.rows_that_fit(8 * largest))

    def outputs(self, weights: jax.Array) -> jax.Array:
        """[sequence, time, output]"""
        return jax.vmap(self.along, (None, 0))(weights, self.reference)

    def along(self, weights: jax.Array, sequence: Reference) -> jax.Array:
        """One sequence's outputs, [time, output], and zeros after its episode's end."""
        params = self.policy.unravel(weights)

        def step(carry: Any, obs: Any) -> tuple[Any, jax.Array]:
            return self.policy.apply(params, self.stats, obs, carry)[::-1]

        _, outputs = jax.lax.scan(
            step, sequence.carry, sequence.obs, unroll=len(sequence.live) == 1
        )
        return jnp.where(sequence.live[:, None], outputs, 0)

    def mean(self, x: jax.Array) -> jax.Array:
        """Over [sequence, time]."""
        return x.sum((0, 1)) / self.count

    @property
    def count(self) -> jax.Array:
        return jnp.maximum(self.reference.live.sum(), 1)


def summed_sensitivity(on: SafeMutation, weights: jax.Array, noise: jax.Array) -> jax.Array:
    """sqrt(sum over outputs of mean(J)^2)"""
    jacobian = jax.jacrev(lambda w: on.mean(on.outputs(w)))(weights)
    return jnp.linalg.norm(jacobian, axis=0)


def absolute_sensitivity(on: SafeMutation, weights: jax.Array, noise: jax.Array) -> jax.Array:
    """sqrt(sum over outputs of mean(|J|)^2)"""
    jacobian = jax.vmap(jax.jacrev(on.along), (None, 0))(weights, on.reference)
    return jnp.linalg.norm(on.mean(jnp.abs(jacobian)), axis=0)


def second_order_sensitivity(on: SafeMutation, weights: jax.Array, noise: jax.Array) -> jax.Array:
    """sqrt(|H d|), where d is the noise's unit direction and H = 2 mean(J'J)"""
    _, forward = jax.linearize(on.outputs, weights)
    change = forward(noise / jnp.linalg.norm(noise))
    (product,) = jax.linear_transpose(forward, weights)(change)
    return jnp.sqrt(jnp.abs(2 * product / on.count))


def _divided(
    sensitivity: Callable[..., jax.Array],
    on: SafeMutation,
    weights: jax.Array,
    noise: jax.Array,
    sigma: Any,
) -> jax.Array:
    s = sensitivity(on, weights, noise)
    return sigma * noise / jnp.where(s > 0, jnp.maximum(s, _LEAST_SENSITIVITY), 1)


def _rescaled(on: SafeMutation, weights: jax.Array, noise: jax.Array, sigma: Any) -> jax.Array:
    return _line_search(on, weights, sigma * noise, sigma)


def _by_layer(on: SafeMutation, weights: jax.Array, noise: jax.Array, sigma: Any) -> jax.Array:
    layers = layer_numbers(on.policy.param_shapes)

    def alone(layer: jax.Array) -> jax.Array:
        return _line_search(on, weights, jnp.where(layers == layer, sigma * noise, 0), sigma)

    balanced = jax.lax.map(alone, jnp.arange(layers.max() + 1)).sum(0)
    return _line_search(on, weights, balanced, sigma)


def layer_numbers(param_shapes: Any) -> np.ndarray:
    """Each weight's layer, [weight]. A layer is the arrays of one module: its kernel and bias."""
    numbers: dict[Any, int] = {}
    return np.concatenate(
        [
            np.full(leaf.size, numbers.setdefault(path[:-1], len(numbers)))
            for path, leaf in jax.tree.leaves_with_path(param_shapes)
        ]
    )


def _line_search(on: SafeMutation, weights: jax.Array, step: jax.Array, target: Any) -> jax.Array:
    """The multiple of `step` that changes the outputs by `target`, in mean L2 distance.

    The log of the change is nearly a straight line in the log of the scale, so this is the secant
    method on the two logs, which bisects when a secant would leave the bracket.
    """
    before = on.outputs(weights)

    def probe(search: tuple[jax.Array, ...], _: None) -> tuple[Any, Any]:
        x, last_x, last_miss, low, high = search
        after = on.outputs(weights + _clip(jnp.exp(x) * step))
        miss = jnp.log(on.mean(jnp.linalg.norm(after - before, axis=-1)) / target).astype(x.dtype)
        miss = jnp.where(jnp.isnan(miss), jnp.inf, miss)
        low, high = jnp.where(miss < 0, x, low), jnp.where(miss < 0, high, x)
        slope = (miss - last_miss) / (x - last_x)
        slope = jnp.where(jnp.isfinite(slope) & (slope > 0), slope, 1)
        ahead = x - jnp.clip(miss / slope, -_LARGEST_LOG_MOVE, _LARGEST_LOG_MOVE)
        ahead = jnp.where((low <= ahead) & (ahead <= high), ahead, (low + high) / 2)
        return (ahead, x, miss, low, high), (x, jnp.abs(miss))

    start = tuple(jnp.array([0, jnp.nan, jnp.nan, -jnp.inf, jnp.inf], weights.dtype))
    _, (tried, misses) = jax.lax.scan(probe, start, length=on.rounds)
    return _clip(jnp.exp(tried[jnp.argmin(misses)]) * step)


def _clip(step: jax.Array) -> jax.Array:
    return jnp.clip(step, -LARGEST_STEP, LARGEST_STEP)


MUTATIONS: dict[str, Callable[[SafeMutation, jax.Array, jax.Array, Any], jax.Array]] = {
    "sm-g-sum": functools.partial(_divided, summed_sensitivity),
    "sm-g-abs": functools.partial(_divided, absolute_sensitivity),
    "sm-g-so": functools.partial(_divided, second_order_sensitivity),
    "sm-r": _rescaled,
    "sm-r-layer": _by_layer,
}
