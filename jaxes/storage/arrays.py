"""Pytrees as plain arrays by name, which is how they are stored."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.errors import JaxesError
from jaxes.trees import is_key

Arrays = dict[str, Any]


def to_arrays(tree: Any) -> Arrays:
    """Leaves by their path, with keys as their raw data. Empty leaves are left out."""
    arrays = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        leaf = jnp.asarray(leaf)
        if leaf.size:
            arrays[jax.tree_util.keystr(path)] = jax.random.key_data(leaf) if is_key(leaf) else leaf
    return arrays


def from_arrays(arrays: Mapping[str, Any], like: Any) -> Any:
    """The inverse of `to_arrays`. `like` gives the structure, and may hold only shapes."""

    def leaf(path: Any, wanted: Any) -> jax.Array:
        if not wanted.size:
            return jnp.zeros(wanted.shape, wanted.dtype)
        array = arrays[jax.tree_util.keystr(path)]
        if is_key(wanted):
            return jax.random.wrap_key_data(array)
        return jnp.asarray(array, wanted.dtype)

    return jax.tree.map_with_path(leaf, like)


def check_shapes(stored: Mapping[str, Any], wanted: Mapping[str, Any], problem: str) -> None:
    """Raise `problem`, with the first difference in place of its {}."""
    for name in (*wanted, *stored):
        has, needs = (tuple(x[name].shape) if name in x else "absent" for x in (stored, wanted))
        if has != needs:
            raise JaxesError(problem.replace("{}", f"{name} is {has} there and {needs} here"))
