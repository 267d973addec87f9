"""OpenAI-ES with low-rank noise: a matrix's step is sigma A B' / sqrt(rank)."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxes.algorithms.es.openai_es import OpenAIES, Source
from jaxes.algorithms.es.strategy import Mutate
from jaxes.policies.low_rank import Factors, LowRankPolicy


@dataclass(frozen=True)
class LowRankES(OpenAIES):
    """A step is a flat vector of factors. A carries sigma and the sign, and B 1 / sqrt(rank)."""

    policy: LowRankPolicy

    def _noise_size(self, mean: jax.Array) -> int:
        return self.policy.noise_size

    def _steps(self, source: Source, noise: jax.Array, mutate: Mutate) -> jax.Array:
        scale = jnp.where(self._in_b(), 1 / math.sqrt(self.policy.rank), source.sigma)
        return noise * scale.astype(noise.dtype)

    def _members(self, mean: jax.Array, signs: jax.Array, steps: jax.Array) -> Any:
        return mean, jnp.where(self._in_b(), steps, signs * steps)

    def _weighted_sum(self, gains: jax.Array, steps: jax.Array) -> jax.Array:
        def total(_: Any, part: Any) -> jax.Array:
            if isinstance(part, Factors):
                weighted = gains[:, None, None] * part.a
                return jnp.einsum("pir,por->io", weighted, part.b, precision="highest")
            return jnp.tensordot(gains, part, 1, precision="highest")

        parts = self.policy.split_noise(steps)
        return ravel_pytree(jax.tree.map(total, self.policy.param_shapes, parts))[0]

    def _in_b(self) -> np.ndarray:
        """Which numbers of a step belong to a factor B, [noise]."""

        def mark(_: Any, part: Any) -> Any:
            if isinstance(part, Factors):
                return np.zeros(part.a.size, bool), np.ones(part.b.size, bool)
            return np.zeros(part.size, bool)

        marks = jax.tree.map(mark, self.policy.param_shapes, self.policy.noise_shapes)
        return np.concatenate(jax.tree.leaves(marks))
