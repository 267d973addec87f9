"""The distribution of one action, given a policy's outputs."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.envs import Box
from jaxes.policies.actions import mean_log_slope, to_action

# How far the log of a standard deviation may move. The entropy of an action without bounds has no
# maximum; and without a floor, probabilities overflow.
_LOG_STD_FALL, _LOG_STD_RISE = 8.0, 3.0


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Independent normal values around the outputs, which are then squashed onto the box.

    Probabilities are those before squashing, whose Jacobian cancels in a ratio of two.
    """

    space: Box
    initial_std: Any

    def initial_log_std(self) -> jax.Array:
        return jnp.full(math.prod(self.space.shape), jnp.log(self.initial_std), float)

    def bounded(self, log_std: jax.Array) -> jax.Array:
        start = self.initial_log_std()
        return jnp.clip(log_std, start - _LOG_STD_FALL, start + _LOG_STD_RISE)

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.normal(key, shape)

    def sample(self, outputs: jax.Array, log_std: jax.Array, noise: jax.Array) -> jax.Array:
        return outputs + jnp.exp(log_std) * noise

    def action(self, sample: jax.Array) -> jax.Array:
        return to_action(self.space, sample)

    def log_prob(self, outputs: jax.Array, log_std: jax.Array, sample: jax.Array) -> jax.Array:
        distance = (sample - outputs) * jnp.exp(-log_std)
        return -(distance**2).sum() / 2 - (log_std + math.log(2 * math.pi) / 2).sum()

    def entropy(self, outputs: jax.Array, log_std: jax.Array) -> jax.Array:
        """Of the action that is taken: the normal's, plus the squashing's mean log slope."""
        normal = log_std + math.log(2 * math.pi * math.e) / 2
        return (normal + mean_log_slope(self.space, outputs, jnp.exp(2 * log_std))).sum()


class Categorical:
    """The softmax of the outputs. It has no standard deviation."""

    def initial_log_std(self) -> None:
        return None

    def bounded(self, log_std: Any) -> None:
        return None

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.gumbel(key, shape)

    def sample(self, outputs: jax.Array, log_std: Any, noise: jax.Array) -> jax.Array:
        return jnp.argmax(outputs + noise).astype(jnp.int32)

    def action(self, sample: jax.Array) -> jax.Array:
        return sample

    def log_prob(self, outputs: jax.Array, log_std: Any, sample: jax.Array) -> jax.Array:
        # The gradient of an index would be a scatter, which is slow.
        return jax.nn.log_softmax(outputs).sum(where=jnp.arange(outputs.size) == sample)

    def entropy(self, outputs: jax.Array, log_std: Any) -> jax.Array:
        # A policy may rule an action out with a logit of -inf.
        log_probs = jnp.maximum(jax.nn.log_softmax(outputs), -1e4)
        return -(jnp.exp(log_probs) * log_probs).sum()
