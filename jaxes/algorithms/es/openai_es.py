"""OpenAI-ES (Salimans et al., 2017)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.tree_util import Partial

from jaxes.algorithms.es.noise import normal_rows
from jaxes.algorithms.es.strategy import Mutate, Population, Schedule, plain
from jaxes.errors import JaxesError
from jaxes.rollouts import memory
from jaxes.sharding.devices import Devices, varying_like

# Drawing this many numbers takes about as long as one more device adds to an exchange.
_LEAST_NOISE_TO_DIVIDE = 2**15


class OpenAIState(NamedTuple):
    mean: jax.Array  # [weight]
    optimizer: Any
    generation: jax.Array


class Source(NamedTuple):
    """All that a generation's members are made from."""

    key: jax.Array  # raw key data
    mean: jax.Array
    sigma: Any


@dataclass(frozen=True)
class OpenAIES:
    """Members 2i and 2i + 1 are mean +- step i. The mean climbs sum(shaped * step) / (n sigma^2).

    A step is sigma times Gaussian noise, or what a safe mutation makes of that noise.
    Where the noise is large, each device draws only that of the members that it plays, and the
    devices add up their parts of the sum.
    """

    population: int
    sigma: Schedule
    optimizer: optax.GradientTransformation
    shape: Callable[[jax.Array], jax.Array]
    devices: Devices = field(default=Devices(), kw_only=True)

    def __post_init__(self) -> None:
        if self.population % 2:
            raise JaxesError(
                f"mirrored noise needs an even population, not {self.population}; "
                f"use {self.population - 1} or {self.population + 1}"
            )

    def init(self, key: jax.Array, weights: jax.Array) -> OpenAIState:
        return OpenAIState(weights, self.optimizer.init(weights), jnp.int32(0))

    def ask(
        self, key: jax.Array, state: OpenAIState, mutate: Mutate = plain
    ) -> tuple[Population, OpenAIState]:
        source = Source(jax.random.key_data(key), state.mean, self.sigma(state.generation))
        own = self._own_pairs(state)

        def draw(rows: memory.Rows) -> jax.Array:
            return self._draw(source, own[rows], mutate)

        # Steps that do not fit in memory are drawn again each time that they are needed.
        steps = draw(slice(None)).__getitem__ if len(own) <= self._pairs_held(state) else draw

        def weights(source: Source, rows: memory.Rows) -> Any:
            numbers = jnp.arange(self.population)[rows]
            if isinstance(rows, slice):  # a gather would take several times as long
                chosen = jnp.repeat(steps(rows), 2, axis=0)
            elif len(rows) == 1 and mutate is plain:  # one member needs only `source`
                chosen = self._draw(source, rows // 2, plain)
            else:
                chosen = steps(rows // 2 - own[0])
            signs = 1 - 2 * (numbers[:, None] % 2)
            return self._members(source.mean, signs.astype(source.mean.dtype), chosen)

        bind = Partial if mutate is plain else functools.partial  # see `rollouts.Members`
        return Population(bind(weights, source), steps), state

    def tell(
        self, key: jax.Array, state: OpenAIState, population: Population, fitness: jax.Array
    ) -> OpenAIState:
        shaped = self.shape(fitness).astype(state.mean.dtype)
        if is_divided := self._divides_noise(state):
            members = 2 * self._own_pairs(state)[:, None] + jnp.arange(2)
            share = self.devices.share(self.population)
            is_own = (share[0] <= members) & (members <= share[-1])
            shaped = jnp.where(is_own, shaped.at[members].get(mode="fill", fill_value=0), 0)
        plus, minus = shaped.reshape(-1, 2).T
        gains = plus - minus

        def add(total: jax.Array, pairs: jax.Array) -> tuple[jax.Array, None]:
            gain = gains.at[pairs].get(mode="fill", fill_value=0)
            return total + self._weighted_sum(gain, population.drawn(pairs)), None

        if len(gains) <= self._pairs_held(state):
            total = self._weighted_sum(gains, population.drawn(slice(None)))
        else:
            chunks = memory.chunked_rows(len(gains), self._pairs_held(state))
            total, _ = jax.lax.scan(add, varying_like(gains, jnp.zeros_like(state.mean)), chunks)
        if is_divided:
            total = jax.lax.psum(total, self.devices.axis)
        sigma = self.sigma(state.generation)
        # A schedule may end at zero, where there is no slope to measure.
        ascent = jnp.where(sigma > 0, total / sigma / (self.population * sigma), 0)
        descent = -ascent.astype(state.mean.dtype)
        updates, optimizer = self.optimizer.update(descent, state.optimizer, state.mean)
        mean = jnp.asarray(optax.apply_updates(state.mean, updates))
        return OpenAIState(mean, optimizer, state.generation + 1)

    def solution(self, state: OpenAIState) -> jax.Array:
        return state.mean

    def _divides_noise(self, state: OpenAIState) -> bool:
        noise, count = self.population // 2 * self._noise_size(state.mean), self.devices.count()
        return count > 1 and noise >= count * _LEAST_NOISE_TO_DIVIDE

    def _own_pairs(self, state: OpenAIState) -> jax.Array:
        """The pairs whose steps this device draws. It may share its first and last with others."""
        if not self._divides_noise(state):
            return jnp.arange(self.population // 2)
        share = self.devices.share(self.population)
        # A device past the population's end plays its last member, and adds nothing.
        first = jnp.minimum(share[0], self.population - 1) // 2
        return first + jnp.arange(-(-len(share) // 2))

    def _pairs_held(self, state: OpenAIState) -> int:
        return memory.rows_that_fit(2 * self._noise_size(state.mean) * state.mean.dtype.itemsize)

    def _draw(self, source: Source, pairs: jax.Array, mutate: Mutate) -> jax.Array:
        key, mean = jax.random.wrap_key_data(source.key), source.mean
        return self._steps(
            source, normal_rows(key, pairs, self._noise_size(mean), mean.dtype), mutate
        )

    def _noise_size(self, mean: jax.Array) -> int:
        return mean.size

    def _steps(self, source: Source, noise: jax.Array, mutate: Mutate) -> jax.Array:
        return mutate(source.mean, noise, source.sigma)

    def _members(self, mean: jax.Array, signs: jax.Array, steps: jax.Array) -> Any:
        return mean + signs * steps

    def _weighted_sum(self, gains: jax.Array, steps: jax.Array) -> jax.Array:
        return jnp.matmul(gains, steps, precision="highest")
