"""One policy playing one episode: the rules of a step, and the loop over them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.envs import Transition
from jaxes.policies import Policy, RunningStats
from jaxes.rollouts.tallies import Step, Tally
from jaxes.sharding.devices import varying_like
from jaxes.trees import all_finite

ResetFunction = Callable[[jax.Array], tuple[Any, Any]]  # as `Env.reset`
StepFunction = Callable[[jax.Array, Any, jax.Array], Transition]  # as `Env.step`


class Episode(NamedTuple):
    """An episode's results so far."""

    total_reward: jax.Array  # NaN if a reward, an observation or an output was not finite
    length: jax.Array
    last_obs: Any
    tallies: dict[str, Any]


class Playing(NamedTuple):
    so_far: Episode
    carry: Any  # the policy's
    ended: jax.Array


class Move(NamedTuple):
    """The policy's half of a step."""

    action: Any
    carry: Any
    sound: jax.Array  # the observation and the outputs were finite


def ending(
    after: Transition, total: jax.Array, length: jax.Array, max_steps: int, sound: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Whether an episode ends with this step, and whether it has failed, for every algorithm.

    `total` and `length` include the step. `sound` says that what the policy used was finite.
    """
    failed = ~(sound & jnp.isfinite(total))
    return after.terminated | after.truncated | (length >= max_steps) | failed, failed


@dataclass(frozen=True, eq=False)
class Player:
    """A policy with the rules of an episode: `begin`, and then `act` and `record` for each step.

    `play` is the loop. A caller whose steps cannot be traced calls the three itself.
    """

    policy: Policy
    max_steps: int
    tallies: Mapping[str, Tally] = field(default_factory=dict)

    def play(
        self,
        reset: ResetFunction,
        step: StepFunction,
        params: Any,
        stats: RunningStats | None,
        key: jax.Array,
        member: jax.Array,
    ) -> Episode:
        """Play to the end. `member` is a number that sets apart the tallies' keys alone.

        Batched, the loop freezes each episode at its end, and stops when the last one has ended.
        """
        reset_key, step_key = jax.random.split(key)
        tally_key = jax.random.fold_in(key, 2)  # 0 and 1 would repeat the split

        def advance(loop: tuple[Playing, Any]) -> tuple[Playing, Any]:
            now, state = loop
            move = self.act(params, stats, now)
            after = step(jax.random.fold_in(step_key, now.so_far.length), state, move.action)
            return varying_like((params, key), (self.record(now, move, after), after.state))

        state, obs = reset(reset_key)
        start = (self.begin(obs, jax.random.fold_in(tally_key, member)), state)
        start = varying_like((params, key), start)
        return jax.lax.while_loop(lambda loop: ~loop[0].ended, advance, start)[0].so_far

    def begin(self, obs: Any, key: jax.Array) -> Playing:
        tallies = {name: tally.start(obs, key) for name, tally in self.tallies.items()}
        so_far = Episode(jnp.zeros(()), jnp.int32(0), obs, tallies)
        return Playing(so_far, self.policy.initial_carry(), jnp.bool_(False))

    def act(self, params: Any, stats: RunningStats | None, now: Playing) -> Move:
        obs = now.so_far.last_obs
        outputs, carry = self.policy.apply(params, stats, obs, now.carry)
        sound = all_finite((self.policy.decisive(outputs), obs))
        return Move(self.policy.action(outputs), carry, sound)

    def record(self, now: Playing, move: Move, after: Transition) -> Playing:
        total, time, obs, values = now.so_far
        step = Step(obs, move.action, after.reward, after.obs, after.metrics, now.carry, time)
        values = {name: tally.add(values[name], step) for name, tally in self.tallies.items()}
        total, length = total + after.reward, time + 1
        ended, failed = ending(after, total, length, self.max_steps, move.sound)
        so_far = Episode(jnp.where(failed, jnp.nan, total), length, after.obs, values)
        return Playing(so_far, move.carry, ended)

    def shapes(self) -> Playing:
        """The shapes and dtypes of one episode in play."""
        blank = self.policy.blank_observation
        return jax.eval_shape(lambda: self.begin(blank(), jax.random.key(0)))
