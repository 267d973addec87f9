"""One policy playing one episode."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.envs import Env, Transition
from jaxes.policies import Moments, Policy, RunningStats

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
        total, length, obs, moments, carry = now.so_far
        outputs, carry = policy.apply(params, stats, obs, carry)
        after = step(jax.random.fold_in(step_key, length), now.state, policy.action(outputs))
        total, length = total + after.reward, length + 1
        sound = _all_finite((total, outputs, obs))
        moments = None if moments is None else moments.add(policy.measured(obs))
        ended = after.terminated | after.truncated | (length >= env.max_steps) | ~sound
        so_far = Episode(jnp.where(sound, total, jnp.nan), length, after.obs, moments, carry)
        return _Playing(so_far, after.state, ended)

    state, obs = env.reset(reset_key)
    moments = None if stats is None else Moments.empty(policy.measured(obs))
    start = Episode(jnp.zeros(()), jnp.int32(0), obs, moments, policy.initial_carry())
    playing = _Playing(start, state, jnp.bool_(False))
    return jax.lax.while_loop(lambda now: ~now.ended, advance, playing).so_far


def _all_finite(tree: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves(tree)]).all()
