"""Estimate memory from shapes alone, and do large batches a chunk at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params

from jaxes.errors import JaxesError
from jaxes.settings.machine import allowed_memory

Rows = slice | jax.Array  # some of a batch: all of it, or these indices

_LARGEST_CPU_CHUNK = 2**30  # bytes; two or two hundred cores are busy long before this


def device_bytes() -> int:
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit or allowed_memory()


def check_fits(what: str, needed: int, fix: str) -> None:
    usable = 0.8 * device_bytes()
    if needed > usable:
        raise JaxesError(
            f"{what} needs about {needed / 2**30:,.0f} GiB of memory, and this device can spare "
            f"{usable / 2**30:,.0f}; {fix}"
        )


def rows_that_fit(bytes_per_row: int) -> int:
    budget = device_bytes() // 8
    if jax.default_backend() == "cpu":
        budget = min(budget, _LARGEST_CPU_CHUNK)
    return max(1, budget // max(bytes_per_row, 1))


def tree_bytes(shapes: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(shapes))


def temporary_bytes(f: Callable[..., Any], *shapes: Any) -> list[int]:
    """The size of every array that `f` computes."""
    made = (v.aval for eqn in equations(jax.make_jaxpr(f)(*shapes).jaxpr) for v in eqn.outvars)
    return [tree_bytes(aval) for aval in made if hasattr(aval, "shape")]


def equations(jaxpr: Jaxpr) -> Iterator[Any]:
    """All of them, in its loops, branches and calls too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def chunked_rows(total: int, most: int) -> jax.Array:
    """Row numbers as [chunk, row], in equal chunks. The last may run past `total`."""
    chunks = -(-total // most)
    return jnp.arange(chunks * -(-total // chunks)).reshape(chunks, -1)


def map_chunks(f: Callable[[Rows], Any], total: int, most: int) -> Any:
    """`f` of all `total` rows, computed at most `most` rows at a time."""
    if total <= most:
        return f(slice(None))
    results = jax.lax.map(f, jnp.minimum(chunked_rows(total, most), total - 1))
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:total], results)
