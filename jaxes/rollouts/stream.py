"""Environments that never stop: each starts a new episode as soon as one ends."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs.protocol import BaseEnv, Transition
from jaxes.rollouts.engine import Engine
from jaxes.rollouts.episode import ending
from jaxes.sharding.devices import varying_like
from jaxes.trees import all_finite, choose


class Actor(Protocol):
    """A stochastic policy, as functions of one observation."""

    def initial_carry(self) -> Any: ...

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        """The randomness of so many actions, [time, ...]."""

    def act(self, noise: jax.Array, obs: Any, carry: Any) -> tuple[jax.Array, Any, Any]:
        """An action, notes to keep about it, and the next carry."""

    def value(self, obs: Any, carry: Any) -> jax.Array:
        """The estimated return of the rest of an episode."""


class Stream(NamedTuple):
    state: Any  # keys in it are raw data and unread fields are zeros, except during `collect`
    obs: Any
    total_reward: jax.Array  # so far in this episode
    length: jax.Array
    last_return: jax.Array  # of the last episode that finished; NaN until there is one
    last_failed: jax.Array  # the last episode did not finish, but failed

    @classmethod
    def starting(cls, state: Any, obs: Any) -> "Stream":
        no_return = jnp.full((), jnp.nan, float)
        return cls(state, obs, jnp.zeros(()), jnp.int32(0), no_return, jnp.bool_(False))


class Outcome(NamedTuple):
    reward: jax.Array
    terminated: jax.Array
    ended: jax.Array  # for any reason: the next step belongs to a new episode
    failed: jax.Array  # a reward, an observation or the actor's output was not finite


class Steps(NamedTuple):
    """The collected steps, [time, env, ...]."""

    obs: Any
    notes: Any
    outcome: Outcome
    # Where a time limit or the end of collection cuts an episode short, the value of its last
    # observation. Elsewhere it is zero.
    cut_value: jax.Array


Advanced = tuple[Stream, Outcome, Any]  # the last is the observation before any reset


class Collector(Protocol):
    """A batch of streams. `make_collector` chooses one."""

    engine: Engine

    @property
    def env(self) -> BaseEnv: ...

    def start(self, keys: jax.Array) -> Stream:
        """A stream for each of `keys` [env]."""

    def collect(
        self, actor: Actor, streams: Stream, carry: Any, keys: jax.Array, steps: int
    ) -> tuple[Stream, Any, Steps]:
        """Take `steps` steps. `streams`, the actor's `carry` and `keys` are [env, ...]."""


def draw(actor: Actor, keys: jax.Array, steps: int) -> tuple[jax.Array, jax.Array]:
    """The actor's noise and the environments' keys, [time, env, ...]."""

    def one(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        noise_key, step_key = jax.random.split(key)
        return actor.noise(noise_key, steps), jax.random.split(step_key, steps)

    return jax.vmap(one, out_axes=1)(keys)


def unroll(
    advance: Callable[..., Advanced], each: Callable[..., Any], actor: Actor, start: Any, drawn: Any
) -> tuple[tuple[Stream, Any], Steps]:
    """A step for each of `drawn`. `advance(keys, streams, actions, sound)` also resets.

    `each` is `jax.vmap` for a batch of streams, and changes nothing for a single one.
    """

    def step(now: tuple[Stream, Any], given: Any) -> tuple[tuple[Stream, Any], Steps]:
        (before, carry), (noise, keys, is_last) = now, given
        actions, notes, carry = each(actor.act)(noise, before.obs, carry)
        sound = each(all_finite)((notes, carry))
        after, outcome, last_obs = advance(keys, before, actions, sound)
        cut = (outcome.ended | is_last) & ~outcome.terminated & ~outcome.failed
        cut_value = jax.lax.cond(
            cut.any(),
            lambda: jnp.where(cut, each(actor.value)(last_obs, carry), 0),
            lambda: jnp.zeros_like(after.total_reward),
        )
        carry = each(lambda ended, x: choose(ended, actor.initial_carry(), x))(outcome.ended, carry)
        return (after, carry), Steps(before.obs, notes, outcome, cut_value)

    steps = len(drawn[1])
    return jax.lax.scan(step, start, (*drawn, np.arange(steps) == steps - 1))


def account_step(
    env: BaseEnv, stream: Stream, after: Transition, sound: jax.Array
) -> tuple[Stream, Outcome]:
    """A stream after one step. If the episode ends, the state and observation are its last."""
    total, length = stream.total_reward + after.reward, stream.length + 1
    # The critic values the last observation too, unless the task has ended.
    sound &= all_finite(stream.obs) & (after.terminated | all_finite(after.obs))
    ended, failed = ending(after, total, length, env.max_steps, sound)
    stream = Stream(
        varying_like(ended, after.state),
        varying_like(ended, after.obs),
        jnp.where(ended, 0, total),
        jnp.where(ended, 0, length),
        jnp.where(ended & ~failed, total, stream.last_return),
        jnp.where(ended, failed, stream.last_failed),
    )
    # The user's step may give a Python number or flag.
    reward, terminated = jnp.asarray(after.reward, float), jnp.asarray(after.terminated)
    return stream, Outcome(reward, terminated, ended, failed)
