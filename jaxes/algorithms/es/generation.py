"""One generation: sample, roll out, update."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

from jaxes.algorithms.defaults import Choices
from jaxes.algorithms.es.mutations import SafeMutation
from jaxes.algorithms.es.reference import RandomPlay, Reference, resampled
from jaxes.algorithms.es.sharing import play_shared
from jaxes.algorithms.es.strategy import Mutate, Strategy, plain
from jaxes.algorithms.protocol import Successor
from jaxes.envs.protocol import BaseEnv
from jaxes.envs.steady import cast_like
from jaxes.errors import JaxesError
from jaxes.policies import Agent, Policy, RunningStats
from jaxes.rollouts import Engine, Episode, Evaluator, Members, typed_key
from jaxes.rollouts.measures import FITNESS, Objective
from jaxes.rollouts.memory import Rows
from jaxes.settings.es import ESSettings
from jaxes.sharding.devices import Devices
from jaxes.trees import choose


class Plateau(NamedTuple):
    """How long the search has gone without improving."""

    best: jax.Array  # the highest mean fitness so far
    idle: jax.Array  # generations since it rose

    @classmethod
    def start(cls) -> "Plateau":
        return cls(jnp.full((), -jnp.inf, float), jnp.int32(0))

    def update(self, mean: jax.Array) -> "Plateau":
        rose = mean > self.best
        return Plateau(jnp.where(rose, mean, self.best), jnp.where(rose, 0, self.idle + 1))


class ESState(NamedTuple):
    key: jax.Array  # raw key data; every generation folds its number into it
    generation: jax.Array
    search: Any  # the strategy's own state
    stats: RunningStats | None
    reference: Reference | None  # for safe mutations
    plateau: Plateau
    too_low: jax.Array | None = None  # generations in a row under `restart_below`, if that is set


@dataclass(frozen=True, eq=False)
class ES:
    """An evolution strategy on one environment, as pure functions. `jaxes.es` builds it."""

    name: str
    settings: ESSettings
    custom: tuple[str, ...]
    policy: Policy
    strategy: Strategy
    evaluator: Evaluator  # its policy may be a variant that adds low-rank noise
    random_play: RandomPlay | None  # for safe mutations
    objective: Objective
    devices: Devices
    rebuild: Callable[..., "ES"]  # the same, with some settings changed
    choices: Choices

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
        random_play = self.random_play
        reference = random_play.reference(play_key, params, stats) if random_play else None
        too_low = None if self.settings.restart_below is None else jnp.int32(0)
        state = ESState(
            jax.random.key_data(run_key),
            jnp.int32(0),
            search,
            stats,
            reference,
            Plateau.start(),
            too_low,
        )
        return cast_like(state, jax.eval_shape(lambda: state))  # no weak types, which would retrace

    def _step(self, state: ESState) -> tuple[ESState, dict[str, jax.Array]]:
        key = jax.random.fold_in(typed_key(state.key), state.generation)
        ask_key, play_key, tell_key = jax.random.split(key, 3)
        episode_key, restart_key, reference_key = jax.random.split(play_key, 3)

        population, search = self.strategy.ask(ask_key, state.search, self._mutation(state))
        members = Members(Partial(self._params, population.weights), self.settings.population)

        keys = jax.random.split(episode_key, self.settings.episodes)
        played = play_shared(
            self.evaluator, self.devices, members, state.stats, keys, self.objective
        )
        fitness = played.tallies["figures"].get(FITNESS, played.total_reward).mean(axis=1)
        fitness = jnp.where(jnp.isfinite(fitness), fitness, jnp.nan)

        search = self.strategy.tell(tell_key, search, population, fitness)
        # With nothing to learn from, the search stays where it was.
        search = choose(jnp.isnan(fitness).all(), state.search, search)
        stats = state.stats and state.stats.update(played.tallies["moments"])
        reference = state.reference and resampled(reference_key, played, state.reference)

        metrics = self._metrics(played, fitness)
        plateau = state.plateau.update(jnp.nanmean(fitness))
        if self.settings.restarts:
            metrics["stalled"] = plateau.idle >= self.settings.patience
        after = ESState(
            state.key, state.generation + 1, search, stats, reference, plateau, state.too_low
        )
        if self.settings.restart_below is not None:
            after, metrics["restarted"] = self._unstuck(restart_key, after, jnp.nanmean(fitness))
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
    def env(self) -> BaseEnv:
        return self.evaluator.env

    @property
    def engine(self) -> Engine:
        return self.evaluator.engine

    def _unstuck(self, key: jax.Array, state: ESState, mean: jax.Array) -> tuple[ESState, Any]:
        """`state`, with a search from new weights if its own has stalled too low, and whether so.

        No shape changes, so unlike `restarted`, it works under `lax.scan` and `vmap`.
        """
        assert state.too_low is not None and self.settings.restart_below is not None
        too_low = jnp.where(mean < self.settings.restart_below, state.too_low + 1, 0)
        stuck = jnp.minimum(too_low, state.plateau.idle) >= self.settings.patience
        weights_key, search_key = jax.random.split(key)
        search = self.strategy.init(search_key, ravel_pytree(self.policy.init(weights_key))[0])
        fresh = state._replace(search=search, plateau=Plateau.start(), too_low=jnp.int32(0))
        return choose(stuck, cast_like(fresh, state), state._replace(too_low=too_low)), stuck

    def _mutation(self, state: ESState) -> Mutate:
        if state.reference is None:
            return plain
        name, rounds = self.settings.mutation, self.settings.search_rounds
        return SafeMutation(name, rounds, self.policy, state.stats, state.reference)

    def _params(self, weights: Callable[[Rows], Any], rows: Rows) -> Any:
        return self.evaluator.policy.members(weights(rows))

    def _metrics(self, played: Episode, fitness: jax.Array) -> dict[str, jax.Array]:
        failed = jnp.isnan(fitness)
        returns, figures = jax.tree.map(
            lambda x: jnp.where(failed, jnp.nan, x.mean(axis=1)),
            (played.total_reward, played.tallies["figures"]),
        )
        if figures.pop(FITNESS, None) is not None:
            figures |= {"fitness_mean": fitness, "fitness_max": jnp.nanmax(fitness)}
        return jax.tree.map(jnp.nanmean, figures) | {
            "return_mean": jnp.nanmean(returns),
            "return_max": jnp.nanmax(returns),
            "return_min": jnp.nanmin(returns),
            "env_steps": count_steps(played.length, self.env.max_steps),
            "failed": failed.sum(),
            "all_failed": failed.all(),
        }


def count_steps(lengths: jax.Array, max_steps: int) -> jax.Array:
    """The sum of `lengths`: an exact int32, or a float if it could pass 2**31."""
    return lengths.sum(dtype=jnp.int32 if lengths.size * max_steps < 2**31 else float)
