"""`summed`: a function of one sample, such as a gradient, added up over a batch by one kernel."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.compiler.api import checked_platform, compile_program
from jaxes.compiler.boundary import raw_key
from jaxes.compiler.failure import FuseError
from jaxes.compiler.grid import Grid
from jaxes.compiler.ir import F32
from jaxes.compiler.lowering.half import is_half
from jaxes.compiler.summands import Split
from jaxes.compiler.targets import cpu_sums

# A result that is not a product is written out for each sample. Past this size, XLA is faster.
_LARGEST_COLUMN = 4096
# Past this many numbers for each sample, a tile outgrows a core's cache.
_MOST_FACTORS = 16_384


def summed(f: Callable[[Any], Any], samples: Any) -> Any:
    """The sum of `f(sample)` over the first axis of `samples`. Its results must be float32.

    Raises:
        FuseError: if there is no such kernel for this device, or for an operation in `f`.
    """
    if checked_platform() != "cpu":
        raise FuseError("only a CPU has kernels that sum")
    arrays, structure = jax.tree.flatten(samples)
    closed, shapes = jax.make_jaxpr(lambda *xs: f(structure.unflatten(xs)), return_shape=True)(
        *(x[0] for x in arrays)
    )
    if not all(aval.size for aval in closed.out_avals):
        raise FuseError("one of the sums is empty")
    split, count = Split(closed), len(arrays[0])
    for left, right in split.summands:
        if right is None and len(left.rows) > _LARGEST_COLUMN:
            raise FuseError(f"a sum of {len(left.rows):,} numbers is not one of matrix products")

    head = split.head
    if spare := -count % cpu_sums.tile_lanes():
        # The lanes past the end repeat the last sample, and their results become zero.
        arrays = [jnp.concatenate([x, jnp.repeat(x[-1:], spare, axis=0)]) for x in arrays]
        arrays.append(jnp.arange(count + spare) < count)

        def head(*args: Any) -> list[Any]:
            return [jnp.where(args[-1], x, 0) for x in split.head(*args[:-1])]

    closed = jax.make_jaxpr(head)(*(x[0] for x in arrays))
    if other := {aval.dtype for aval in closed.out_avals} - {F32}:
        raise FuseError(f"only float32 is summed, not {other.pop()}")
    if (factors := sum(aval.size for aval in closed.out_avals)) > _MOST_FACTORS:
        raise FuseError(f"each sample has {factors:,} numbers to multiply, over {_MOST_FACTORS:,}")
    program, live, shared = compile_program(closed, cpu_sums.style())
    if any(map(is_half, [*arrays, *shared])):
        raise FuseError("a kernel that sums takes no float16")
    grid = Grid((count + spare,), ((True,),) * len(arrays) + ((False,),) * len(shared))
    sums = cpu_sums.launch(program, live, grid, split.summands)(*arrays, *map(raw_key, shared))
    return jax.tree.unflatten(jax.tree.structure(shapes), split.tail(sums))
