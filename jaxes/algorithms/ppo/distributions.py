"""The distribution of one action, given a policy's outputs.

A sample is an action before it is put in its space: an option's index, or values before squashing.
`log_std` has one number for each value of a Box, and is None if the space has no Box.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.envs.spaces import Box, Discrete, Space
from jaxes.policies import actions


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Independent normal values around the outputs, which are then squashed onto the box.

    Probabilities are those before squashing, whose Jacobian cancels in a ratio of two.
    """

    space: Box

    @property
    def stds(self) -> int:
        """The size of `log_std`."""
        return math.prod(self.space.shape)

    @property
    def noise_size(self) -> int:
        return self.stds

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        """The randomness of so many samples, [time, noise]."""
        return jax.random.normal(key, (steps, self.noise_size))

    def sample(self, outputs: jax.Array, log_std: jax.Array, noise: jax.Array) -> jax.Array:
        return outputs + jnp.exp(log_std) * noise

    def action(self, sample: jax.Array) -> jax.Array:
        return actions.to_action(self.space, sample)

    def log_prob(self, outputs: jax.Array, log_std: jax.Array, sample: jax.Array) -> jax.Array:
        distance = (sample - outputs) * jnp.exp(-log_std)
        return -(distance**2).sum() / 2 - (log_std + math.log(2 * math.pi) / 2).sum()

    def entropy(self, outputs: jax.Array, log_std: jax.Array) -> jax.Array:
        """The entropy after squashing: the normal's, plus the squashing's mean log slope."""
        normal = log_std + math.log(2 * math.pi * math.e) / 2
        return (normal + actions.mean_log_slope(self.space, outputs, jnp.exp(2 * log_std))).sum()


@dataclass(frozen=True, eq=False)
class Categorical:
    """Independent choices, each from the softmax of its logits."""

    space: actions.Choices
    stds = 0

    @property
    def noise_size(self) -> int:
        nvec = self.space.n if isinstance(self.space, Discrete) else self.space.nvec.max()
        return math.prod(self.space.shape) * int(nvec)

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        return jax.random.gumbel(key, (steps, self.noise_size))

    def sample(self, outputs: jax.Array, log_std: Any, noise: jax.Array) -> jax.Array:
        logits = actions.logits(self.space, outputs)
        return jnp.argmax(logits + noise.reshape(logits.shape), axis=-1).astype(jnp.int32)

    def action(self, sample: jax.Array) -> jax.Array:
        return actions.chosen(self.space, sample)

    def log_prob(self, outputs: jax.Array, log_std: Any, sample: jax.Array) -> jax.Array:
        log_probs = jax.nn.log_softmax(actions.logits(self.space, outputs))
        # The gradient of an index would be a scatter, which is slow.
        return log_probs.sum(where=jnp.arange(log_probs.shape[-1]) == jnp.expand_dims(sample, -1))

    def entropy(self, outputs: jax.Array, log_std: Any) -> jax.Array:
        # A policy may rule an option out with a logit of -inf.
        log_probs = jnp.maximum(jax.nn.log_softmax(actions.logits(self.space, outputs)), -1e4)
        return -(jnp.exp(log_probs) * log_probs).sum()


class Joint:
    """Independent distributions for the parts of a dict or tuple. A sample is a list of theirs."""

    def __init__(self, space: Space) -> None:
        leaves, self._structure = jax.tree.flatten(space)
        self._parts = [distribution_of(leaf) for leaf in leaves]
        self._sizes = [actions.output_size(leaf) for leaf in leaves]
        self.stds = sum(part.stds for part in self._parts)

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        pairs = zip(self._parts, jax.random.split(key, len(self._parts)), strict=True)
        return jnp.concatenate([part.noise(key, steps) for part, key in pairs], axis=1)

    def sample(self, outputs: jax.Array, log_std: Any, noise: jax.Array) -> list[jax.Array]:
        noises = actions.split(noise, [part.noise_size for part in self._parts])
        return [part.sample(*own) for part, *own in self._by_part(outputs, log_std, noises)]

    def action(self, sample: list[jax.Array]) -> Any:
        pairs = zip(self._parts, sample, strict=True)
        return self._structure.unflatten(part.action(own) for part, own in pairs)

    def log_prob(self, outputs: jax.Array, log_std: Any, sample: list[jax.Array]) -> Any:
        return sum(part.log_prob(*own) for part, *own in self._by_part(outputs, log_std, sample))

    def entropy(self, outputs: jax.Array, log_std: Any) -> Any:
        return sum(part.entropy(*own) for part, *own in self._by_part(outputs, log_std))

    def _by_part(self, outputs: jax.Array, log_std: Any, *more: list[jax.Array]) -> Any:
        log_std = jnp.zeros(0) if log_std is None else log_std
        log_stds = actions.split(log_std, [part.stds for part in self._parts])
        return zip(self._parts, actions.split(outputs, self._sizes), log_stds, *more, strict=True)


def distribution_of(space: Space) -> Any:
    """A `Gaussian`, a `Categorical` or a `Joint`."""
    if isinstance(space, actions.Choices):
        return Categorical(space)
    return Gaussian(space) if isinstance(space, Box) else Joint(space)
