"""PPO's objective."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.algorithms.ppo.actor_critic import Decision, Review


class Experience(NamedTuple):
    """Steps to learn from, [time, env, ...]. All values are finite."""

    obs: Any
    decision: Decision
    advantage: jax.Array
    target: jax.Array  # for the critic
    ended: jax.Array
    usable: jax.Array


class Objective(NamedTuple):
    """The clipped surrogate, plus the critic's squared error, minus an entropy bonus."""

    ratio_clip: Any
    value_clip: Any  # 0 sets no limit
    value_weight: Any
    entropy_weight: Any

    def __call__(self, now: Review, steps: Experience) -> tuple[jax.Array, dict[str, jax.Array]]:
        """The loss and its parts, as means in which a step that is not usable counts as zero."""
        then = steps.decision
        log_ratio = jnp.where(steps.usable, now.log_prob - then.log_prob, 0)
        ratio = jnp.exp(log_ratio)
        clipped_ratio = jnp.clip(ratio, 1 - self.ratio_clip, 1 + self.ratio_clip)
        policy_loss = -jnp.minimum(ratio * steps.advantage, clipped_ratio * steps.advantage)

        reach = jnp.where(self.value_clip > 0, self.value_clip, jnp.inf)
        clipped_value = jnp.clip(now.value, then.value - reach, then.value + reach)
        squares = (now.value - steps.target) ** 2, (clipped_value - steps.target) ** 2
        value_loss = jnp.maximum(*squares) / 2

        parts = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": now.entropy,
            "kl": ratio - 1 - log_ratio,  # unbiased for KL(then, now), and never negative
            "clip_fraction": (ratio != clipped_ratio).astype(float),
        }
        means = {name: jnp.where(steps.usable, x, 0).mean() for name, x in parts.items()}
        loss = means["policy_loss"] + self.value_weight * means["value_loss"]
        return loss - self.entropy_weight * means["entropy"], means
