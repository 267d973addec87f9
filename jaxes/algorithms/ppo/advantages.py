"""From rewards to advantages. Arrays are [time, env]."""

from typing import Any

import jax
import jax.numpy as jnp


def generalised_advantages(
    rewards: jax.Array,
    values: jax.Array,
    cut_values: jax.Array,
    ended: jax.Array,
    discount: Any,
    gae_lambda: Any,
) -> jax.Array:
    """GAE (Schulman et al., 2016): A[t] = r + discount * V' - V + discount * lambda * A[t + 1].

    After the last step, and wherever an episode `ended`, V' comes from `cut_values` and the
    sum stops. `cut_values` is zero at a termination.
    """
    stops = ended.at[-1].set(True)
    next_values = jnp.where(stops, cut_values, jnp.roll(values, -1, axis=0))
    errors = rewards + discount * next_values - values

    def earlier(later: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
        error, stop = step
        advantage = error + jnp.where(stop, 0, discount * gae_lambda * later)
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros_like(errors[0]), (errors, stops), reverse=True)[1]


def usable_steps(failed: jax.Array, ended: jax.Array) -> jax.Array:
    """Whether each step may be learned from. No step of an episode that fails may.

    Physics blows up some steps before it gives NaN.
    """

    def earlier(doomed: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
        failed, ended = step
        doomed = failed | (doomed & ~ended)
        return doomed, ~doomed

    return jax.lax.scan(earlier, jnp.zeros_like(failed[0]), (failed, ended), reverse=True)[1]


def discounted_sums(
    start: jax.Array, rewards: jax.Array, ended: jax.Array, discount: Any
) -> tuple[jax.Array, jax.Array]:
    """The discounted sum of an episode's rewards up to each step, and the next `start` [env]."""

    def later(total: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
        reward, ended = step
        total = discount * total + reward
        return jnp.where(ended, 0, total), total

    start, sums = jax.lax.scan(later, start, (rewards, ended))
    return sums, start
