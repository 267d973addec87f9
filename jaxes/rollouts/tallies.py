"""Quantities that an episode accumulates, beside its return."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jaxes.envs.protocol import BaseEnv
from jaxes.policies import Moments, Policy


class Step(NamedTuple):
    """One step of an episode, as a tally sees it."""

    obs: Any  # raw
    action: Any
    reward: jax.Array
    next_obs: Any
    metrics: dict[str, Any]  # the environment's
    carry: Any  # the policy's, when it saw `obs`
    time: jax.Array  # from 0


class Tally(Protocol):
    """A fold over an episode's steps. It runs wherever the policy does, even inside a kernel.

    An evaluator takes tallies by name, and returns their values in `Episode.tallies`.
    """

    reads_metrics: bool = False  # if no tally does, the environment need not compute them

    def start(self, obs: Any, key: jax.Array) -> Any:
        """The value before the first step. `key` differs between members and between episodes."""

    def add(self, tally: Any, step: Step) -> Any:
        """The value after `step`, with the same shapes and dtypes."""


@dataclass(frozen=True)
class ObservationMoments(Tally):
    """The mean and spread of the observations that the policy acted on."""

    policy: Policy

    def start(self, obs: Any, key: jax.Array) -> Moments:
        return Moments.empty(self.policy.measured(obs), self.policy.may_be_flags)

    def add(self, tally: Moments, step: Step) -> Moments:
        return tally.add(self.policy.measured(step.obs))


class MetricSums(Tally):
    """The sum of each of the environment's metrics. A nested one is named "outer/inner"."""

    reads_metrics = True

    def __init__(self, env: BaseEnv) -> None:
        self.shapes = by_name(env.metric_shapes())

    def start(self, obs: Any, key: jax.Array) -> dict[str, jax.Array]:
        return {name: jnp.zeros(like.shape) for name, like in self.shapes.items()}

    def add(self, tally: dict[str, jax.Array], step: Step) -> dict[str, jax.Array]:
        return jax.tree.map(jnp.add, tally, by_name(step.metrics))


def by_name(metrics: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(metrics)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in leaves}
