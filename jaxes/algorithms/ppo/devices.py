"""Sums over the devices that share one run."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.errors import JaxesError
from jaxes.policies import Moments
from jaxes.rollouts.stream import varying_with


@dataclass(frozen=True)
class Devices:
    """The axis of a `pmap` or `shard_map`. Without one there is a single device."""

    axis_name: Any = None

    def count(self) -> int:
        if self.axis_name is None:
            return 1
        try:
            return jax.lax.axis_size(self.axis_name)
        except NameError:
            raise JaxesError(
                f"there is no axis {self.axis_name!r} here; call both init and step inside "
                "the pmap or shard_map that names it"
            ) from None

    def index(self) -> jax.Array | int:
        return 0 if self.axis_name is None else jax.lax.axis_index(self.axis_name)

    def keys(self, key: jax.Array, each: int) -> jax.Array:
        """This device's `each` keys, out of a sequence that is the same on any number of them."""
        numbers = self.index() * each + jnp.arange(each)
        return jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)

    def mean(self, tree: Any) -> Any:
        return tree if self.axis_name is None else jax.lax.pmean(tree, self.axis_name)

    def gather(self, tree: Any) -> Any:
        """Every device's values, [device, ...]."""

        # Unlike `all_gather`, a sum is known by `shard_map` to be the same everywhere.
        def gathered(x: jax.Array) -> jax.Array:
            placed = jnp.zeros((self.count(), *x.shape), x.dtype).at[self.index()].set(x)
            return placed if self.axis_name is None else jax.lax.psum(placed, self.axis_name)

        return jax.tree.map(gathered, tree)

    def moments(self, samples: Any, keep: jax.Array) -> Moments:
        """Of every device's `samples`, whose leading axes are `keep`'s, where that is true."""
        zeros = jax.tree.map(jnp.zeros_like, samples)
        here = Moments(jnp.ones(keep.shape), samples, zeros).pooled(keep)
        return self.gather(here).pooled(jnp.ones(self.count(), bool))

    def own(self, tree: Any) -> Any:
        """Mark values as each device's own, so that `shard_map` does not sum their gradients."""
        return (
            tree if self.axis_name is None else varying_with(jnp.asarray(self.index() >= 0), tree)
        )
