"""Epochs of gradient steps on one iteration's experience."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxes.algorithms.ppo.actor_critic import ActorCritic, Networks, Weights
from jaxes.algorithms.ppo.loss import Experience, Objective
from jaxes.algorithms.ppo.minibatches import minibatch_indices, take_steps
from jaxes.algorithms.schedules import decaying, value_at
from jaxes.compiler import FuseError, summed
from jaxes.policies import RunningStats
from jaxes.settings.ppo import PPOSettings
from jaxes.sharding.devices import Devices
from jaxes.trees import choose

Metrics = dict[str, jax.Array]

_ADAM_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class Learner:
    """The optimisation of the networks' weights, by minibatch gradient descent."""

    networks: Networks
    settings: PPOSettings
    devices: Devices
    own_optimizer: optax.GradientTransformation | None  # the user's, in place of Adam
    fused: bool  # whether a kernel computes the gradient, where one can

    def optimizer(self, iteration: jax.Array) -> optax.GradientTransformation:
        chosen = self.settings
        rate = decaying(chosen.learning_rate, chosen.learning_rate_decay, chosen.decay_iterations)
        return self.own_optimizer or optax.adam(rate(iteration), eps=_ADAM_EPSILON)

    def learn(
        self,
        key: jax.Array,
        iteration: jax.Array,
        start: tuple[Weights, Any],
        stats: RunningStats | None,
        experience: Experience,
        carry: Any,
    ) -> tuple[tuple[Weights, Any], Metrics]:
        """The next weights and optimizer state. `stats` and `carry` are as collection began."""
        optimizer, recurrent = self.optimizer(iteration), self.networks.recurrent
        terms = (getattr(self.settings, name) for name in Objective._fields)
        objective = Objective._make(value_at(iteration, term) for term in terms)
        left = decaying(1.0, self.settings.entropy_decay, self.settings.decay_iterations)(iteration)
        objective = objective._replace(entropy_weight=left * objective.entropy_weight)

        def loss(weights: Weights, steps: Experience, first: Any) -> tuple[jax.Array, Metrics]:
            actor = ActorCritic(self.networks, weights, stats)
            review = actor.review(steps.obs, steps.decision.sample, steps.ended, first)
            return objective(review, steps)

        def loss_of_one(weights: Weights, step: Experience) -> tuple[jax.Array, Metrics]:
            actor = ActorCritic(self.networks, weights, stats)
            review, _ = actor.review_step(step.obs, step.decision.sample, actor.initial_carry())
            return objective(review, step)

        def mean_gradient(weights: Weights, indices: jax.Array) -> tuple[Weights, Metrics]:
            if recurrent:
                steps = jax.tree.map(lambda x: x[:, indices], experience)
            else:
                steps = take_steps(experience, indices)
            if self.fused and not recurrent:
                with contextlib.suppress(FuseError):
                    each = functools.partial(jax.grad(loss_of_one, has_aux=True), weights)
                    sums = summed(each, jax.tree.map(lambda x: x[0], steps))
                    return jax.tree.map(lambda x: x / len(indices), sums)
            first = jax.tree.map(lambda x: x[indices], carry)
            return jax.grad(loss, has_aux=True)(weights, steps, first)

        def descend(now: tuple[Weights, Any], indices: jax.Array) -> tuple[Any, Metrics]:
            weights, optimizer_state = now
            local = mean_gradient(self.devices.own(weights), indices)
            gradient, metrics = self.devices.mean(local)
            gradient, finite = clip_gradient(gradient, self.settings.max_grad_norm)
            updates, optimizer_state = optimizer.update(gradient, optimizer_state, weights)
            weights = self.networks.bounded(optax.apply_updates(weights, updates))
            after = choose(finite & (usable_share > 0), (weights, optimizer_state), now)
            return after, metrics | {"skipped_updates": ~finite}

        def epoch(key: jax.Array) -> jax.Array:
            samples = experience.usable.shape[1] if recurrent else experience.usable.size
            return minibatch_indices(key, samples, self.settings.minibatches, self.devices)

        usable_share = self.devices.mean(experience.usable.mean(dtype=float))
        epochs = jax.vmap(epoch)(jax.random.split(key, self.settings.epochs))
        end, each = jax.lax.scan(descend, start, jax.lax.collapse(epochs, 0, 2))
        skipped = {"skipped_updates": each.pop("skipped_updates").sum()}
        return end, {name: x.mean() / usable_share for name, x in each.items()} | skipped


def clip_gradient(gradient: Weights, longest: Any) -> tuple[Weights, jax.Array]:
    """The gradient with each network's norm at most `longest`, and whether it is finite.

    A `longest` of 0 sets no limit. If the networks were clipped together, the critic's gradient
    would set the size of the policy's steps.
    """

    def clip(part: Any) -> tuple[Any, jax.Array]:
        norm = optax.tree.norm(part)
        scale = jnp.where((longest > 0) & (norm > longest), longest / norm, 1)
        return jax.tree.map(lambda x: x * scale.astype(x.dtype), part), norm

    (policy, log_std), policy_norm = clip((gradient.policy, gradient.log_std))
    critic, critic_norm = clip(gradient.critic)
    return Weights(policy, log_std, critic), jnp.isfinite(policy_norm + critic_norm)
