"""PPO's two networks: a policy with its action distribution, and a critic."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.algorithms.ppo.distributions import Categorical, Gaussian, Joint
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
    log_std: Any  # one for each continuous action; None if there are none
    critic: Any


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
    critic: Policy
    distribution: Gaussian | Categorical | Joint
    initial_std: Any

    def init(self, key: jax.Array) -> Weights:
        policy_key, critic_key = jax.random.split(key)
        params = self.policy.init(policy_key)
        if isinstance(self.policy.module, Network):
            layers = params["params"]
            head = f"Dense_{sum(name.startswith('Dense_') for name in layers) - 1}"
            layers[head]["kernel"] *= _FIRST_OUTPUT_SCALE
        stds = self.distribution.stds
        log_std = jnp.full(stds, jnp.log(self.initial_std), float) if stds else None
        return Weights(params, log_std, self.critic.init(critic_key))

    def bounded(self, weights: Weights) -> Weights:
        """`weights` with each standard deviation kept within its range."""
        if weights.log_std is None:
            return weights
        start = jnp.log(self.initial_std).astype(weights.log_std.dtype)
        log_std = jnp.clip(weights.log_std, start - _LOG_STD_FALL, start + _LOG_STD_RISE)
        return weights._replace(log_std=log_std)

    def initial_carry(self) -> Any:
        carry = (self.policy.initial_carry(), self.critic.initial_carry())
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), carry)

    @property
    def recurrent(self) -> bool:
        return bool(jax.tree.leaves(jax.eval_shape(self.initial_carry)))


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
        distribution, log_std = self.networks.distribution, self.weights.log_std
        outputs, value, carry = self._forward(obs, carry)
        sample: Any = distribution.sample(outputs, log_std, noise)
        log_prob = distribution.log_prob(outputs, log_std, sample)
        action = self.networks.policy.pack(distribution.action(sample))
        return action, Decision(sample, log_prob, value), carry

    def value(self, obs: Any, carry: Any) -> jax.Array:
        return self._forward(obs, carry)[1]

    def review(self, obs: Any, samples: Any, ended: jax.Array, carry: Any) -> Review:
        """Replay runs of steps, [time, run, ...], from the `carry` [run, ...] that each began with.

        The carry is reset wherever an episode `ended`, as it was in collection.
        """
        distribution, log_std = self.networks.distribution, self.weights.log_std

        def replay(carry: Any, step: Any) -> tuple[Any, Review]:
            obs, sample, ended = step
            outputs, value, carry = self._forward(obs, carry)
            log_prob = distribution.log_prob(outputs, log_std, sample)
            review = Review(log_prob, distribution.entropy(outputs, log_std), value)
            return choose(ended, self.initial_carry(), carry), review

        # A loop of one step is inlined, which matters to the speed of its gradient.
        return jax.lax.scan(jax.vmap(replay), carry, (obs, samples, ended))[1]

    def _forward(self, obs: Any, carry: Any) -> tuple[jax.Array, jax.Array, Any]:
        policy, critic = self.networks.policy, self.networks.critic
        outputs, policy_carry = policy.apply(self.weights.policy, self.stats, obs, carry[0])
        value, critic_carry = critic.apply(self.weights.critic, self.stats, obs, carry[1])
        return outputs.astype(float), value[0].astype(float), (policy_carry, critic_carry)
