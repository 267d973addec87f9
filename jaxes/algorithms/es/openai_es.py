"""OpenAI-ES (Salimans et al., 2017)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxes.errors import JaxesError


class OpenAIState(NamedTuple):
    mean: jax.Array  # [weight]
    optimizer: Any
    generation: jax.Array


@dataclass(frozen=True)
class OpenAIES:
    """Members are mean +- sigma * noise, and the mean climbs sum(shaped * noise) / (n * sigma)."""

    population: int
    sigma: Callable[[jax.Array], Any]
    optimizer: optax.GradientTransformation
    shape: Callable[[jax.Array], jax.Array]
    weight_decay: Any

    def __post_init__(self) -> None:
        if self.population % 2:
            raise JaxesError(
                f"mirrored noise needs an even population, not {self.population}; "
                f"use {self.population - 1} or {self.population + 1}"
            )

    def init(self, key: jax.Array, weights: jax.Array) -> OpenAIState:
        return OpenAIState(weights, self.optimizer.init(weights), jnp.int32(0))

    def ask(self, key: jax.Array, state: OpenAIState) -> tuple[jax.Array, OpenAIState]:
        steps = (self.sigma(state.generation) * self._noise(key, state)).astype(state.mean.dtype)
        return state.mean + jnp.concatenate([steps, -steps]), state

    def tell(
        self, key: jax.Array, state: OpenAIState, members: jax.Array, fitness: jax.Array
    ) -> OpenAIState:
        plus, minus = jnp.split(self.shape(fitness), 2)
        ascent = jnp.matmul(plus - minus, self._noise(key, state), precision="highest")
        ascent /= self.population * self.sigma(state.generation)
        gradient = (self.weight_decay * state.mean - ascent).astype(state.mean.dtype)
        updates, optimizer = self.optimizer.update(gradient, state.optimizer, state.mean)
        mean = jnp.asarray(optax.apply_updates(state.mean, updates))
        return OpenAIState(mean, optimizer, state.generation + 1)

    def solution(self, state: OpenAIState) -> jax.Array:
        return state.mean

    def _noise(self, key: jax.Array, state: OpenAIState) -> jax.Array:
        """[pair, weight]. A pair's noise depends on the key and its index alone."""

        def draw(pair: jax.Array) -> jax.Array:
            pair_key = jax.random.fold_in(key, pair)
            return jax.random.normal(pair_key, state.mean.shape, state.mean.dtype)

        return jax.vmap(draw)(jnp.arange(self.population // 2))
