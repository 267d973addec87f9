"""A population of policies, in the one form that evaluators take."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.policies import Policy
from jaxes.rollouts.memory import Rows


@dataclass(frozen=True, eq=False)
class Members:
    """Some of a population, made on demand, so that all need never be in memory at once.

    `make(rows)` gives those members' params, batched on `Policy.member_axes`. If it is a
    `jax.tree_util.Partial` of arrays, one member must depend on those arrays alone, and an
    evaluator may move them in place of the weights.
    """

    make: Callable[[Rows], Any]
    size: int  # of the whole population
    rows: Rows = slice(None)

    @classmethod
    def of(cls, policy: Policy, params: Any) -> "Members":
        """From params that are already batched, [member, ...]."""
        size = len(own_arrays(policy, params)[0])
        return cls(lambda rows: map_own(policy, lambda x: x[rows], params), size)

    def params(self) -> Any:
        return self.make(self.rows)

    def numbers(self) -> jax.Array:
        """Their places in the whole population, [member]."""
        return jnp.arange(self.size) if isinstance(self.rows, slice) else self.rows

    def some(self, rows: Rows) -> "Members":
        return self if isinstance(rows, slice) else replace(self, rows=self.numbers()[rows])


def map_own(policy: Policy, f: Callable[[Any], Any], params: Any) -> Any:
    """Apply `f` to the arrays of `params` that have a member axis."""
    return jax.tree.map(
        lambda axis, part: part if axis is None else jax.tree.map(f, part),
        policy.member_axes,
        params,
        is_leaf=lambda axis: axis is None,
    )


def own_arrays(policy: Policy, params: Any) -> list[Any]:
    """The arrays of `params` that have a member axis."""
    own: list[Any] = []
    map_own(policy, own.append, params)
    return own
