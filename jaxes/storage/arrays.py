"""Pytrees as plain arrays by name, which is how they are stored."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.errors import JaxesError
from jaxes.trees import is_key

Arrays = dict[str, Any]

# An array's stored name is fixed: it is its path in the state when it was first stored. A field
# that has been renamed or moved since has a line here, from its path now to its stored one.
STORED_AS = {".plateau": ".progress"}


def to_arrays(tree: Any) -> Arrays:
    """A tree's leaves by stored name, with keys as their raw data. Empty leaves are left out."""
    arrays = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        leaf = jnp.asarray(leaf)
        if leaf.size:
            arrays[_stored_name(path)] = jax.random.key_data(leaf) if is_key(leaf) else leaf
    return arrays


def from_arrays(arrays: Mapping[str, Any], like: Any) -> Any:
    """The inverse of `to_arrays`. `like` gives the structure, and may hold only shapes."""

    def leaf(path: Any, wanted: Any) -> jax.Array:
        if not wanted.size:
            return jnp.zeros(wanted.shape, wanted.dtype)
        array = arrays[_stored_name(path)]
        if is_key(wanted):
            return jax.random.wrap_key_data(array)
        return jnp.asarray(array, wanted.dtype)

    return jax.tree.map_with_path(leaf, like)


def _stored_name(path: Any) -> str:
    for length in range(len(path), 0, -1):
        if stored := STORED_AS.get(jax.tree_util.keystr(path[:length])):
            return stored + jax.tree_util.keystr(path[length:])
    return jax.tree_util.keystr(path)


def check_shapes(stored: Mapping[str, Any], wanted: Mapping[str, Any], problem: str) -> None:
    """Raise `problem`, with the first difference in place of its {}."""
    for name in (*wanted, *stored):
        has, needs = (tuple(x[name].shape) if name in x else "absent" for x in (stored, wanted))
        if has != needs:
            raise JaxesError(problem.replace("{}", f"{name} is {has} there and {needs} here"))
