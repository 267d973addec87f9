"""One generation: sample, roll out, update."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxes.algorithms.counting import count_steps
from jaxes.algorithms.es.strategy import Strategy
from jaxes.envs import Env
from jaxes.policies import Agent, Policy, RunningStats
from jaxes.rollouts import Engine, Evaluator, typed_key
from jaxes.settings.es import ESSettings


class ESState(NamedTuple):
    key: jax.Array  # raw key data; every generation folds its number into it
    generation: jax.Array
    search: Any  # the strategy's own state
    stats: RunningStats | None


@dataclass(frozen=True, eq=False)
class ES:
    name: str
    settings: ESSettings
    custom: tuple[str, ...]
    strategy: Strategy
    evaluator: Evaluator

    def init(self, key: jax.Array, agent: Agent | None = None) -> ESState:
        weights_key, search_key, run_key = jax.random.split(typed_key(key), 3)
        weights, _ = ravel_pytree(self.policy.init(weights_key) if agent is None else agent.params)
        search = self.strategy.init(search_key, weights)
        stats = self.policy.empty_stats() if self.settings.normalize_obs else None
        if stats is not None and agent is not None and agent.stats is not None:
            stats = agent.stats
        return ESState(jax.random.key_data(run_key), jnp.int32(0), search, stats)

    def step(self, state: ESState) -> tuple[ESState, dict[str, jax.Array]]:
        key = jax.random.fold_in(typed_key(state.key), state.generation)
        search_key, episode_key = jax.random.split(key)
        members, search = self.strategy.ask(search_key, state.search)

        seeds = jax.random.split(episode_key, self.settings.episodes)
        played = self.evaluator(jax.vmap(self._unravel)(members), state.stats, seeds)
        fitness = played.total_reward.mean(axis=1)
        sound = jnp.isfinite(fitness)

        search = self.strategy.tell(search_key, search, members, fitness)
        # With nothing to learn from, the search stays where it was.
        search = jax.tree.map(lambda a, b: jnp.where(sound.any(), a, b), search, state.search)
        stats = state.stats
        if stats is not None and played.moments is not None:
            stats = stats.update(played.moments.pooled(jnp.isfinite(played.total_reward)))

        metrics = {
            "return_mean": jnp.nanmean(fitness),
            "return_max": jnp.nanmax(fitness),
            "return_min": jnp.nanmin(fitness),
            "env_steps": count_steps(played.length, self.env.max_steps),
            "failed": (~sound).sum(),
            "all_failed": ~sound.any(),
        }
        return ESState(state.key, state.generation + 1, search, stats), metrics

    def agent(self, state: ESState) -> Agent:
        return Agent(self.policy, self._unravel(self.strategy.solution(state.search)), state.stats)

    def score(self, agent: Agent, keys: jax.Array) -> jax.Array:
        return self.evaluator.returns(agent.params, agent.stats, keys)

    @property
    def env(self) -> Env:
        return self.evaluator.env

    @property
    def policy(self) -> Policy:
        return self.evaluator.policy

    @property
    def engine(self) -> Engine:
        return self.evaluator.engine

    def _unravel(self, weights: jax.Array) -> Any:
        blank = jax.tree.map(jnp.zeros_like, self.policy.param_shapes)
        return ravel_pytree(blank)[1](weights)
