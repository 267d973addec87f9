"""PPO's two networks: a policy with its action distribution, and a critic."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.algorithms.ppo.distributions import Categorical, Gaussian, Joint
from jaxes.algorithms.ppo.heads import Head, apply_with_features, count_features
from jaxes.policies import Network, Policy, RunningStats
from jaxes.trees import choose

# A new policy's outputs start near zero, so that it tries every action in every state.
_FIRST_OUTPUT_SCALE = 0.01
# How far the log of a standard deviation may move. The entropy of an action without bounds has no
# maximum; and without a floor, probabilities overflow.
_LOG_STD_FALL, _LOG_STD_RISE = 8.0, 3.0


class Weights(NamedTuple):
    """Everything that PPO trains."""

    policy: Any
    log_std: Any  # one for each continuous action, or a `Head`; None if there are none
    critic: Any  # a `Head`, if the critic shares the policy's network


class Decision(NamedTuple):
    """The record of one action, made as it is taken."""

    sample: Any  # of the action's distribution
    log_prob: jax.Array
    value: jax.Array


class Review(NamedTuple):
    """The same quantities for a recorded action, under the present weights."""

    log_prob: jax.Array
    entropy: jax.Array
    value: jax.Array


@dataclass(frozen=True, eq=False)
class Networks:
    """The policy and the critic, without weights."""

    policy: Policy
    critic: Policy | None  # None if it is a head on the policy's network
    distribution: Gaussian | Categorical | Joint
    initial_std: Any
    std_from_obs: bool = False

    def init(self, key: jax.Array) -> Weights:
        policy_key, critic_key = jax.random.split(key)
        params = self.policy.init(policy_key)
        if isinstance(self.policy.module, Network):
            layers = params["params"]
            head = f"Dense_{sum(name.startswith('Dense_') for name in layers) - 1}"
            layers[head]["kernel"] *= _FIRST_OUTPUT_SCALE
        stds = self.distribution.stds
        log_std: Any = jnp.full(stds, jnp.log(self.initial_std), float) if stds else None
        if self.std_from_obs:
            log_std = Head.zeros(self._features, stds)
        critic = self.critic.init(critic_key) if self.critic else Head.zeros(self._features, 1)
        return Weights(params, log_std, critic)

    def apply(
        self, weights: Weights, stats: RunningStats | None, obs: Any, carry: Any
    ) -> tuple[jax.Array, Any, jax.Array, Any]:
        """The policy's outputs, their `log_std`, the value, and the next carry."""
        given, log_std = (weights.policy, stats, obs, carry[0]), weights.log_std
        if self.critic and not self.std_from_obs:
            outputs, policy_carry = self.policy.apply(*given)
        else:
            outputs, policy_carry, features = apply_with_features(self.policy, *given)
        if self.std_from_obs:
            # Squashed into its range, since a clip would leave no gradient to come back by.
            change = weights.log_std(features)
            reach = jnp.where(change < 0, _LOG_STD_FALL, _LOG_STD_RISE)
            log_std = jnp.log(self.initial_std) + reach * jnp.tanh(change / reach)
        if self.critic:
            value, critic_carry = self.critic.apply(weights.critic, stats, obs, carry[1])
        else:
            value, critic_carry = weights.critic(features), ()
        return outputs.astype(float), log_std, value[0].astype(float), (policy_carry, critic_carry)

    def bounded(self, weights: Weights) -> Weights:
        """`weights` with each standard deviation kept within its range."""
        if weights.log_std is None or self.std_from_obs:
            return weights
        start = jnp.log(self.initial_std).astype(weights.log_std.dtype)
        log_std = jnp.clip(weights.log_std, start - _LOG_STD_FALL, start + _LOG_STD_RISE)
        return weights._replace(log_std=log_std)

    def initial_carry(self) -> Any:
        carry = (self.policy.initial_carry(), self.critic.initial_carry() if self.critic else ())
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), carry)

    @property
    def recurrent(self) -> bool:
        return bool(jax.tree.leaves(jax.eval_shape(self.initial_carry)))

    @functools.cached_property
    def size(self) -> int:
        """The number of weights in the layers."""
        heads = (self.critic is None) + self.std_from_obs * self.distribution.stds
        own = self.policy.size + (self.critic.size if self.critic else 0)
        return own + (heads and heads * (self._features + 1))

    @functools.cached_property
    def _features(self) -> int:
        return count_features(self.policy)


@dataclass(frozen=True, eq=False)
class ActorCritic:
    """The networks with their weights and statistics. It is the `Actor` that collects steps."""

    networks: Networks
    weights: Weights
    stats: RunningStats | None

    def initial_carry(self) -> Any:
        return self.networks.initial_carry()

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        return self.networks.distribution.noise(key, steps)

    def act(self, noise: jax.Array, obs: Any, carry: Any) -> tuple[Any, Decision, Any]:
        distribution = self.networks.distribution
        outputs, log_std, value, carry = self._forward(obs, carry)
        sample: Any = distribution.sample(outputs, log_std, noise)
        log_prob = distribution.log_prob(outputs, log_std, sample)
        action = self.networks.policy.pack(distribution.action(sample))
        return action, Decision(sample, log_prob, value), carry

    def value(self, obs: Any, carry: Any) -> jax.Array:
        return self._forward(obs, carry)[2]

    def review(self, obs: Any, samples: Any, ended: jax.Array, carry: Any) -> Review:
        """Replay runs of steps, [time, run, ...], from the `carry` [run, ...] that each began with.

        The carry is reset wherever an episode `ended`, as it was in collection.
        """

        def replay(carry: Any, step: Any) -> tuple[Any, Review]:
            obs, sample, ended = step
            review, carry = self.review_step(obs, sample, carry)
            return choose(ended, self.initial_carry(), carry), review

        # A loop of one step is inlined, which matters to the speed of its gradient.
        return jax.lax.scan(jax.vmap(replay), carry, (obs, samples, ended))[1]

    def review_step(self, obs: Any, sample: Any, carry: Any) -> tuple[Review, Any]:
        distribution = self.networks.distribution
        outputs, log_std, value, carry = self._forward(obs, carry)
        log_prob = distribution.log_prob(outputs, log_std, sample)
        return Review(log_prob, distribution.entropy(outputs, log_std), value), carry

    def _forward(self, obs: Any, carry: Any) -> tuple[jax.Array, Any, jax.Array, Any]:
        return self.networks.apply(self.weights, self.stats, obs, carry)
