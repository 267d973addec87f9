"""One generation: sample, roll out, update."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxes.algorithms.counting import count_steps
from jaxes.algorithms.es.mutations import SafeMutation
from jaxes.algorithms.es.reference import Recorder, Reference
from jaxes.algorithms.es.strategy import Mutate, Population, Strategy, plain
from jaxes.algorithms.protocol import Successor
from jaxes.envs import Env
from jaxes.envs.steady import cast_like
from jaxes.errors import JaxesError
from jaxes.policies import Agent, Policy, RunningStats
from jaxes.rollouts import Engine, Episode, Evaluator, typed_key
from jaxes.settings.es import ESSettings
from jaxes.sharding.devices import Devices
from jaxes.trees import choose


class Progress(NamedTuple):
    best: jax.Array  # the highest mean return so far
    idle: jax.Array  # generations since it rose

    def update(self, mean_return: jax.Array) -> "Progress":
        rose = mean_return > self.best
        return Progress(jnp.where(rose, mean_return, self.best), jnp.where(rose, 0, self.idle + 1))


class ESState(NamedTuple):
    key: jax.Array  # raw key data; every generation folds its number into it
    generation: jax.Array
    search: Any  # the strategy's own state
    stats: RunningStats | None
    reference: Reference | None  # for safe mutations
    progress: Progress


@dataclass(frozen=True, eq=False)
class ES:
    name: str
    settings: ESSettings
    custom: tuple[str, ...]
    policy: Policy
    strategy: Strategy
    evaluator: Evaluator  # its policy may be a variant that adds noise or records observations
    devices: Devices
    rebuild: Callable[..., "ES"]  # the same, with some settings changed

    def init(self, key: jax.Array, agent: Agent | None = None) -> ESState:
        return self.devices.spread(self._init)(typed_key(key), agent)

    def step(self, state: ESState) -> tuple[ESState, dict[str, jax.Array]]:
        """Every device holds the whole state and makes the same update; they divide the play."""
        return self.devices.spread(self._step)(state)

    def _init(self, key: jax.Array, agent: Agent | None) -> ESState:
        weights_key, search_key, run_key, play_key = jax.random.split(key, 4)
        params = self.policy.init(weights_key) if agent is None else agent.params
        search = self.strategy.init(search_key, ravel_pytree(params)[0])
        stats = self.policy.empty_stats() if self.settings.normalize_obs else None
        if agent is not None:
            stats = agent.stats_to_resume(self.settings.normalize_obs)
        reference = self._random_play(play_key, params, stats)
        progress = Progress(jnp.full((), -jnp.inf, float), jnp.int32(0))
        state = ESState(
            jax.random.key_data(run_key), jnp.int32(0), search, stats, reference, progress
        )
        return cast_like(state, jax.eval_shape(lambda: state))  # no weak types, which would retrace

    def _step(self, state: ESState) -> tuple[ESState, dict[str, jax.Array]]:
        key = jax.random.fold_in(typed_key(state.key), state.generation)
        ask_key, play_key, tell_key = jax.random.split(key, 3)
        population, search = self.strategy.ask(ask_key, state.search, self._mutation(state))

        played, reference = self._play(play_key, population, state)
        fitness = played.total_reward.mean(axis=1)
        sound = jnp.isfinite(fitness)
        fitness = jnp.where(sound, fitness, jnp.nan)

        search = self.strategy.tell(tell_key, search, population, fitness)
        # With nothing to learn from, the search stays where it was.
        search = choose(sound.any(), search, state.search)
        stats = state.stats
        if stats is not None and played.moments is not None:
            stats = stats.update(played.moments)

        metrics = {
            "return_mean": jnp.nanmean(fitness),
            "return_max": jnp.nanmax(fitness),
            "return_min": jnp.nanmin(fitness),
            "env_steps": count_steps(played.length, self.env.max_steps),
            "failed": (~sound).sum(),
            "all_failed": ~sound.any(),
        }
        progress = state.progress.update(metrics["return_mean"])
        if self.settings.restarts:
            metrics["stalled"] = progress.idle >= self.settings.patience
        after = ESState(state.key, state.generation + 1, search, stats, reference, progress)
        return cast_like(after, state), metrics

    def agent(self, state: ESState) -> Agent:
        weights = self.strategy.solution(state.search)
        return Agent(self.policy, self.policy.unravel(weights), state.stats)

    def score(self, agent: Agent, keys: jax.Array) -> jax.Array:
        return self.devices.map(self.evaluator.returns, agent.params, agent.stats, keys)

    @property
    def successor(self) -> Successor | None:
        if not self.settings.restarts:
            return None
        return Successor(lambda m: m["stalled"], self.restarted, "the search stalled; restarting")

    def restarted(self) -> "ES":
        """With twice the population (IPOP), or the same where twice would be refused."""
        if not self.settings.restarts:
            raise JaxesError("this search has no restarts left; pass restarts= to jaxes.es")
        left = self.settings.restarts - 1
        try:
            return self.rebuild(population=2 * self.settings.population, restarts=left)
        except JaxesError:
            return self.rebuild(restarts=left)

    @property
    def env(self) -> Env:
        return self.evaluator.env

    @property
    def engine(self) -> Engine:
        return self.evaluator.engine

    def _mutation(self, state: ESState) -> Mutate:
        if state.reference is None:
            return plain
        name, rounds = self.settings.mutation, self.settings.search_rounds
        return SafeMutation(name, rounds, self.policy, state.stats, state.reference)

    def _play(
        self, key: jax.Array, population: Population, state: ESState
    ) -> tuple[Episode, Reference | None]:
        """Every member's episodes with their moments merged, and new reference observations."""
        player, size = self.evaluator.policy, self.settings.population
        episode_key, record_key, collect_key = jax.random.split(key, 3)

        share = self.devices.share(size)

        def members(rows: Any) -> Any:
            if self.devices.count() > 1:
                rows = jnp.minimum(share[rows], size - 1)
            params = player.members(population.weights(rows))
            if isinstance(player, Recorder):
                return player.keyed(params, jax.random.split(record_key, size)[rows])
            return params

        seeds = jax.random.split(episode_key, self.settings.episodes)
        seeds = self.devices.own(seeds)
        recipe = population.recipe and population.recipe._replace(rows=jnp.minimum(share, size - 1))
        chunk = self.settings.chunk
        here = self.evaluator.in_chunks(members, len(share), state.stats, seeds, chunk, recipe)
        counted = (share < size)[:, None] & jnp.isfinite(here.total_reward)
        merged = here.moments and jax.tree.map(lambda x: x[None], here.moments.pooled(counted))
        sent = here._replace(last_obs=None, moments=merged)
        sent = sent if isinstance(player, Recorder) else sent._replace(carry=None)
        played = self.devices.join(sent, size)
        if played.moments is not None:  # one row for each device
            played = played._replace(moments=played.moments.pooled(played.moments.samples > 0))
        if isinstance(player, Recorder) and state.reference is not None:
            return played, player.collect(collect_key, played, state.reference)
        return played, None

    def _random_play(
        self, key: jax.Array, params: Any, stats: RunningStats | None
    ) -> Reference | None:
        """The first reference observations, from episodes of random actions."""
        player = self.evaluator.policy
        if not isinstance(player, Recorder):
            return None
        episode_key, record_key, collect_key = jax.random.split(key, 3)
        side = int(player.sequences**0.5) + 1  # so many action sequences, on so many seeds
        copies = jax.tree.map(lambda x: jnp.broadcast_to(x, (side, *x.shape)), params)
        members = player.keyed(copies, jax.random.split(record_key, side), at_random=True)
        played = jax.jit(self.evaluator.__call__)(
            members, stats, jax.random.split(episode_key, side)
        )
        return player.collect(collect_key, played, player.blank_reference())
