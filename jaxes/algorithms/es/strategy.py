"""The interface of a search over flat weight vectors."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax

from jaxes.rollouts.memory import Rows

# (parents, unit noise [member, weight], sigma) -> steps [member, weight].
# `parents` is [member, weight], or [weight] if all members have the same one.
Mutate = Callable[[jax.Array, jax.Array, Any], jax.Array]
Schedule = Callable[[jax.Array], Any]


def plain(parents: jax.Array, noise: jax.Array, sigma: Any) -> jax.Array:
    return (sigma * noise).astype(noise.dtype)


class Population(NamedTuple):
    """One generation's members."""

    weights: Callable[[Rows], Any]  # makes those members, as `Policy.members` takes them
    drawn: Any  # what `tell` needs of them


class Strategy(Protocol):
    """Ask and tell, as in evosax, except that higher fitness is better."""

    def init(self, key: jax.Array, weights: jax.Array) -> Any:
        """The search's state, centred on `weights` [weight]."""

    def ask(self, key: jax.Array, state: Any, mutate: Mutate = plain) -> tuple[Population, Any]:
        """The members to try. Only a strategy that supports safe mutations calls `mutate`."""

    def tell(self, key: jax.Array, state: Any, population: Population, fitness: jax.Array) -> Any:
        """Learn from `fitness` [member], which is NaN for a failure."""

    def solution(self, state: Any) -> jax.Array:
        """The weights to deploy, [weight]."""
