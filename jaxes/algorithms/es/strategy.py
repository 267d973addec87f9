"""The interface of a search over flat weight vectors."""

from typing import Any, Protocol

import jax


class Strategy(Protocol):
    """Ask and tell, as in evosax, except that higher fitness is better."""

    def init(self, key: jax.Array, weights: jax.Array) -> Any:
        """The search's state, centred on `weights` [weight]."""

    def ask(self, key: jax.Array, state: Any) -> tuple[jax.Array, Any]:
        """A population, [member, weight]."""

    def tell(self, key: jax.Array, state: Any, members: jax.Array, fitness: jax.Array) -> Any:
        """Learn from `fitness` [member], which is NaN for a failure. `key` is the one of `ask`."""

    def solution(self, state: Any) -> jax.Array:
        """The weights to deploy, [weight]."""
