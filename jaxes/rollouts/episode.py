"""One policy playing one episode."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.envs import Env, Transition
from jaxes.policies import Moments, Policy, RunningStats
from jaxes.sharding.devices import varying_like
from jaxes.trees import all_finite

Step = Callable[[jax.Array, Any, jax.Array], Transition]


class Episode(NamedTuple):
    total_reward: jax.Array  # NaN if a reward, an observation or an output was not finite
    length: jax.Array
    last_obs: Any
    moments: Moments | None  # of the observations that the policy acted on
    carry: Any  # the policy's, after its last action


class _Playing(NamedTuple):
    so_far: Episode
    state: Any
    ended: jax.Array


def play(
    env: Env, step: Step, policy: Policy, params: Any, stats: RunningStats | None, key: jax.Array
) -> Episode:
    """Play to the episode's end. `step` is `env.step`, perhaps as a kernel.

    Batched, the loop freezes each episode at its end, and stops when the last one has ended.
    """
    reset_key, step_key = jax.random.split(key)

    def advance(now: _Playing) -> _Playing:
        action, so_far = act(policy, params, stats, now.so_far)
        after = step(jax.random.fold_in(step_key, now.so_far.length), now.state, action)
        over = after.terminated | after.truncated
        so_far, ended = settle(env, so_far, after.obs, after.reward, over)
        return varying_like((params, key), _Playing(so_far, after.state, ended))

    state, obs = env.reset(reset_key)
    playing = varying_like(
        (params, key), _Playing(begin(policy, stats, obs), state, jnp.bool_(False))
    )
    return jax.lax.while_loop(lambda now: ~now.ended, advance, playing).so_far


def begin(policy: Policy, stats: RunningStats | None, obs: Any) -> Episode:
    moments = None if stats is None else Moments.empty(policy.measured(obs))
    return Episode(jnp.zeros(()), jnp.int32(0), obs, moments, policy.initial_carry())


def act(
    policy: Policy, params: Any, stats: RunningStats | None, so_far: Episode
) -> tuple[jax.Array, Episode]:
    """The policy's half of a step: its action, and the accounts."""
    total, length, obs, moments, carry = so_far
    outputs, carry = policy.apply(params, stats, obs, carry)
    total = jnp.where(all_finite((policy.decisive(outputs), obs)), total, jnp.nan)
    moments = None if moments is None else moments.add(policy.measured(obs))
    return policy.action(outputs), Episode(total, length + 1, obs, moments, carry)


def settle(
    env: Env, so_far: Episode, obs: Any, reward: jax.Array, over: jax.Array
) -> tuple[Episode, jax.Array]:
    """The environment's half of a step: the accounts, and whether the episode has ended."""
    total = so_far.total_reward + reward
    sound = jnp.isfinite(total)
    ended = over | (so_far.length >= env.max_steps) | ~sound
    return so_far._replace(total_reward=jnp.where(sound, total, jnp.nan), last_obs=obs), ended
