"""The devices that share one run, as seen from inside its step."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxes.errors import JaxesError
from jaxes.sharding.cluster import check_joined

_AXIS = "jaxes_devices"
SHARED, DIVIDED = PartitionSpec(), PartitionSpec(_AXIS)
_spread_over: ContextVar[Any] = ContextVar("spread_over", default=None)


@dataclass(frozen=True)
class Devices:
    """A mesh to spread over, or the axis of the user's own `pmap` or `shard_map`, or neither."""

    axis_name: Any = None
    mesh: Mesh | None = None

    @classmethod
    def choose(cls, mesh: Mesh | None, axis_name: Any, one_per_process: bool = False) -> "Devices":
        """The devices for an algorithm's `mesh` and `axis_name`. By default, every device."""
        check_joined()
        if axis_name is not None:
            if mesh is not None:
                raise JaxesError("axis_name replaces mesh; pass one or the other")
            return cls(axis_name)
        if mesh is not None and not isinstance(mesh, Mesh):
            raise JaxesError(f"mesh must be a jax.sharding.Mesh, not {mesh!r}")
        devices = jax.devices() if mesh is None else list(mesh.devices.flat)
        if one_per_process:
            devices = [jax.local_devices(process)[0] for process in range(jax.process_count())]
        if devices == jax.devices()[:1]:
            return cls()
        return cls(None, Mesh(np.array(devices), _AXIS))

    def spread(self, f: Callable[..., Any], given: Any = SHARED, made: Any = SHARED) -> Any:
        """`f` on every device of the mesh. Inside the user's own `pmap`, it stays where it is."""
        ambient = jax.sharding.get_abstract_mesh()
        if self.mesh is None or ambient.manual_axes:
            return f
        mesh: Any = self.mesh if ambient.empty else ambient  # `jax.set_mesh` allows no other

        def inside(*args: Any) -> Any:
            outer = _spread_over.set(mesh.axis_names)
            try:
                return f(*args)
            finally:
                _spread_over.reset(outer)

        given, made = jax.tree.map(
            lambda spec: PartitionSpec(mesh.axis_names) if spec == DIVIDED else spec, (given, made)
        )
        return jax.jit(
            jax.shard_map(inside, mesh=mesh, in_specs=given, out_specs=made, check_vma=False)
        )

    @property
    def axis(self) -> Any:
        return self.axis_name if self.mesh is None else _spread_over.get()

    def count(self) -> int:
        if self.axis is None:
            return 1
        try:
            return jax.lax.axis_size(self.axis)
        except NameError:
            raise JaxesError(
                f"there is no axis {self.axis!r} here; call both init and step inside "
                "the pmap or shard_map that names it"
            ) from None

    def index(self) -> jax.Array | int:
        return 0 if self.axis is None else jax.lax.axis_index(self.axis)

    def share(self, total: int) -> jax.Array:
        """This device's numbers below `total`. All get as many, so the last may run past it."""
        each = -(-total // self.count())
        return self.index() * each + jnp.arange(each)

    def keys(self, key: jax.Array, each: int) -> jax.Array:
        """This device's `each` keys, out of a sequence that is the same on any number of them."""
        return jax.vmap(jax.random.fold_in, (None, 0))(key, self.share(each * self.count()))

    def mean(self, tree: Any) -> Any:
        return tree if self.axis is None else jax.lax.pmean(tree, self.axis)

    def gather(self, tree: Any) -> Any:
        """Every device's values, [device, ...]."""
        leaves, structure = jax.tree.flatten(tree)
        if self.axis is None or not leaves:
            return jax.tree.map(lambda x: x[None], tree)
        # As one message, since each exchange costs a round trip however small it is.
        parts = [jnp.ravel(x).view(jnp.uint8) for x in leaves]
        mine = jnp.concatenate(parts)
        if self.mesh is not None:
            everyones = jax.lax.all_gather(mine, self.axis)
        else:  # the user's `shard_map` knows a sum, unlike `all_gather`, to be the same everywhere
            placed = jnp.zeros((self.count(), len(mine)), jnp.uint8).at[self.index()].set(mine)
            everyones = jax.lax.psum(placed, self.axis)
        cut = jnp.split(everyones, np.cumsum([len(part) for part in parts[:-1]], dtype=int), axis=1)
        pairs = zip(cut, leaves, strict=True)
        return structure.unflatten(x.view(y.dtype).reshape(len(x), *y.shape) for x, y in pairs)

    def join(self, tree: Any, total: int) -> Any:
        """From each device's `share` of some rows to all `total` of them."""
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:total], self.gather(tree))

    def map(self, f: Callable[..., Any], *args: Any) -> Any:
        """`f(*args)`, where the rows of the last argument and of the result are divided."""

        def share_of(*args: Any) -> Any:
            total = len(args[-1])
            return self.join(
                f(*args[:-1], args[-1][jnp.minimum(self.share(total), total - 1)]), total
            )

        return self.spread(share_of)(*args)

    def own(self, tree: Any) -> Any:
        """Mark values as each device's own, so that `shard_map` does not sum their gradients."""
        return varying_like(self.index(), tree)


def varying_like(source: Any, tree: Any) -> Any:
    """`tree`, which `shard_map` now takes to differ between devices wherever `source` does.

    Its loops and branches need their types to agree in that.
    """

    def varying(x: Any) -> frozenset[Any]:
        return jax.typeof(x).manual_axis_type.varying

    axes = frozenset().union(*map(varying, jax.tree.leaves(source)))
    return jax.tree.map(
        lambda x: (
            jax.lax.pcast(x, tuple(axes - varying(x)), to="varying") if axes - varying(x) else x
        ),
        tree,
    )
