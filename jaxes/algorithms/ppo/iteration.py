"""One iteration: collect, estimate advantages, learn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.algorithms.defaults import Choices
from jaxes.algorithms.ppo.actor_critic import ActorCritic, Weights
from jaxes.algorithms.ppo.advantages import discounted_sums, generalised_advantages, usable_steps
from jaxes.algorithms.ppo.learner import Learner, Metrics
from jaxes.algorithms.ppo.loss import Experience
from jaxes.algorithms.ppo.minibatches import check_sizes
from jaxes.algorithms.ppo.scaling import absorb, moments_of, typical_size
from jaxes.envs.protocol import BaseEnv
from jaxes.policies import Agent, Policy, RunningStats
from jaxes.rollouts import Engine, Evaluator, memory, typed_key
from jaxes.rollouts.stream import Collector, Outcome, Steps, Stream
from jaxes.settings.ppo import PPOSettings
from jaxes.sharding.devices import DIVIDED, SHARED, Devices
from jaxes.trees import choose


class Environments(NamedTuple):
    """The state of each environment, [env, ...]. It alone is divided among devices."""

    streams: Stream
    carry: Any
    reward_sums: jax.Array  # discounted, so far in each episode


class PPOState(NamedTuple):
    """All that one iteration passes to the next."""

    key: jax.Array  # raw key data; every iteration folds its number into it
    iteration: jax.Array
    weights: Weights
    optimizer: Any
    stats: RunningStats | None  # of observations
    reward_stats: RunningStats | None  # of `reward_sums`
    envs: Environments


_LAYOUT = PPOState._make(DIVIDED if field == "envs" else SHARED for field in PPOState._fields)


@dataclass(frozen=True, eq=False)
class PPO:
    """Proximal policy optimisation as an `Algorithm`. `jaxes.ppo` builds one."""

    custom: tuple[str, ...]
    collector: Collector
    learner: Learner
    evaluator: Evaluator
    rebuild: Callable[..., "PPO"]  # the same, with some settings changed
    choices: Choices
    name: str = "ppo"

    def init(self, key: jax.Array, agent: Agent | None = None) -> PPOState:
        return self.devices.spread(self._init, made=_LAYOUT)(typed_key(key), agent)

    def step(self, state: PPOState) -> tuple[PPOState, Metrics]:
        return self.devices.spread(self._step, (_LAYOUT,), (_LAYOUT, SHARED))(state)

    def _init(self, key: jax.Array, agent: Agent | None) -> PPOState:
        settings, networks, count = self.settings, self.learner.networks, self._envs_here()
        weights_key, reset_key, run_key = jax.random.split(key, 3)
        weights = networks.init(weights_key)
        stats = self.policy.empty_stats() if settings.normalize_obs else None
        if agent is not None:
            weights = weights._replace(policy=agent.params)
            stats = agent.stats_to_resume(settings.normalize_obs)
        envs = Environments(
            self.collector.start(self.devices.keys(reset_key, count)),
            jax.vmap(networks.initial_carry, axis_size=count)(),
            jnp.zeros(count),
        )
        return PPOState(
            jax.random.key_data(run_key),
            jnp.int32(0),
            weights,
            self.learner.optimizer(jnp.int32(0)).init(weights),
            stats,
            RunningStats.empty(jnp.zeros(())) if settings.normalize_rewards else None,
            self.devices.own(envs),
        )

    def _step(self, state: PPOState) -> tuple[PPOState, Metrics]:
        key = jax.random.fold_in(typed_key(state.key), state.iteration)
        collect_key, learn_key = jax.random.split(key)
        envs, stats = state.envs, state.stats

        actor = ActorCritic(self.learner.networks, state.weights, stats)
        keys = self.devices.keys(collect_key, self._envs_here())
        streams, carry, steps = self.collector.collect(
            actor, envs.streams, envs.carry, keys, self.settings.unroll
        )
        outcome = steps.outcome
        usable = usable_steps(outcome.failed | ~jnp.isfinite(steps.cut_value), outcome.ended)
        steps = _blank_unless(usable, steps)

        rewards, reward_sums, reward_stats = self._rewards(state, steps.outcome, usable)
        experience, explained = self._experience(steps, rewards, usable)
        (weights, optimizer), metrics = self.learner.learn(
            learn_key,
            state.iteration,
            (state.weights, state.optimizer),
            stats,
            experience,
            envs.carry,
        )
        # Statistics change after learning, so that the ratio compares policies on equal inputs.
        if stats is not None:
            measured = jax.vmap(jax.vmap(self.policy.measured))(steps.obs)
            stats = absorb(stats, measured, usable, self.devices)

        metrics |= self._episode_metrics(streams, outcome) | {"explained_variance": explained}
        updates = self.settings.epochs * self.settings.minibatches
        metrics["all_failed"] |= metrics["skipped_updates"] == updates
        envs = Environments(streams, carry, reward_sums)
        after = PPOState(
            state.key, state.iteration + 1, weights, optimizer, stats, reward_stats, envs
        )
        return after, metrics

    def agent(self, state: PPOState) -> Agent:
        return Agent(self.policy, state.weights.policy, state.stats)

    def score(self, agent: Agent, keys: jax.Array) -> jax.Array:
        return self.devices.map(self.evaluator.returns, agent.params, agent.stats, keys)

    @property
    def settings(self) -> PPOSettings:
        return self.learner.settings

    @property
    def devices(self) -> Devices:
        return self.learner.devices

    @property
    def env(self) -> BaseEnv:
        return self.collector.env

    @property
    def policy(self) -> Policy:
        return self.learner.networks.policy

    @property
    def engine(self) -> Engine:
        return self.collector.engine

    def _envs_here(self) -> int:
        settings, devices = self.settings, self.devices.count()
        check_sizes(settings, self.learner.networks.recurrent, devices)
        count = settings.num_envs // devices
        # Each observation is held twice: as collected, and as learned from.
        each_step = 2 * memory.tree_bytes(jax.eval_shape(self.policy.blank_observation)) + 64
        needed = count * settings.unroll * each_step
        memory.check_fits("an iteration", needed, "lower num_envs or unroll")
        return count

    def _rewards(
        self, state: PPOState, outcome: Outcome, usable: jax.Array
    ) -> tuple[jax.Array, jax.Array, RunningStats | None]:
        """The rewards to learn from, and the next `reward_sums` and `reward_stats`."""
        settings, totals, stats = self.settings, state.envs.reward_sums, state.reward_stats
        rewards = jnp.clip(outcome.reward, -1, 1) if settings.clip_rewards else outcome.reward
        if stats is not None:
            sums, totals = discounted_sums(totals, rewards, outcome.ended, settings.discount)
            stats = absorb(stats, sums, usable, self.devices)
            rewards /= typical_size(stats)
        return rewards * settings.reward_scale, totals, stats

    def _experience(
        self, steps: Steps, rewards: jax.Array, usable: jax.Array
    ) -> tuple[Experience, jax.Array]:
        """The steps to learn from, and the share of their targets' variance that is explained."""
        settings, values, ended = self.settings, steps.notes.value, steps.outcome.ended
        advantages = generalised_advantages(
            rewards, values, steps.cut_value, ended, settings.discount, settings.gae_lambda
        )
        targets = values + advantages
        count, (mean, _), (squares, target_squares), _ = moments_of(
            (advantages, targets), usable, self.devices
        )
        if settings.normalize_advantages:
            advantages = (advantages - mean) / (jnp.sqrt(squares / jnp.maximum(count, 1)) + 1e-8)
        explained = jnp.where(target_squares > 0, 1 - squares / target_squares, jnp.nan)
        return Experience(steps.obs, steps.notes, advantages, targets, ended, usable), explained

    def _episode_metrics(self, streams: Stream, outcome: Outcome) -> Metrics:
        finished = (outcome.ended & ~outcome.failed).any(axis=0)
        returns, failed, working = self.devices.gather(
            (
                streams.last_return,
                outcome.failed.any(axis=0).sum(),
                (finished | ~streams.last_failed).sum(),
            )
        )
        return {
            "return_mean": jnp.nanmean(returns),
            "return_max": jnp.nanmax(returns),
            "return_min": jnp.nanmin(returns),
            # Every step is live, and the settings keep their number below 2**31.
            "env_steps": jnp.int32(self.settings.num_envs * self.settings.unroll),
            "failed": failed.sum(),
            "all_failed": working.sum() == 0,
        }


def _blank_unless(usable: jax.Array, steps: Steps) -> Steps:
    """`steps` with zeros for those that are not usable. A weight of zero would leave NaN in."""
    blank = jax.tree.map(jnp.zeros_like, steps)
    blank = blank._replace(outcome=blank.outcome._replace(ended=steps.outcome.ended))
    return jax.vmap(jax.vmap(choose))(usable, steps, blank)
