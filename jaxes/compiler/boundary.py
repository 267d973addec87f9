"""The split of arguments into arrays, which a kernel takes, and static Python values."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxes.trees import is_key


class Skeleton(NamedTuple):
    """A pytree without its arrays."""

    structure: Any
    # Each value has its type beside it, since True == 1 would share a compilation.
    leaves: tuple[tuple[type, Any] | None, ...]

    def __call__(self, arrays: list[Any]) -> Any:
        remaining = iter(arrays)
        return self.structure.unflatten(next(remaining) if x is None else x[1] for x in self.leaves)


def split_arrays(tree: Any) -> tuple[list[Any], Skeleton]:
    leaves, structure = jax.tree.flatten(tree)
    others = tuple(None if _is_array(x) else (type(x), x) for x in leaves)
    return [x for x in leaves if _is_array(x)], Skeleton(structure, others)


def jit_arrays(f: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, except that flags, sizes and text stay Python values, as they do under vmap."""

    @functools.partial(jax.jit, static_argnums=0)
    def fused(skeleton: Skeleton, arrays: list[Any]) -> Any:
        args, kwargs = skeleton(arrays)
        return f(*args, **kwargs)

    @functools.wraps(f)
    def call(*args: Any, **kwargs: Any) -> Any:
        arrays, skeleton = split_arrays((args, kwargs))
        return fused(skeleton, arrays)

    return call


def key_impl(x: Any) -> Any:
    return jax.random.key_impl(x) if is_key(jax.typeof(x)) else None


def raw_key(x: Any) -> Any:
    return x if key_impl(x) is None else jax.random.key_data(x)


def wrap_key(x: Any, impl: Any) -> Any:
    return x if impl is None else jax.random.wrap_key_data(x, impl=impl)


def _is_array(x: Any) -> bool:
    return isinstance(x, jax.Array | np.ndarray | np.generic | float)
