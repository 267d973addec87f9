"""float16, which a kernel holds as float32 and rounds after each operation that computes one."""

from typing import Any

import numpy as np

from jaxes.compiler.failure import FuseError
from jaxes.compiler.ir import F16, F32, Node
from jaxes.compiler.lowering.looping import mapped
from jaxes.compiler.lowering.values import Value
from jaxes.compiler.maths.floats import as_integer

_NEED_THE_BITS = ("bitcast_convert_type", "nextafter")
# These give only values that they were given, so their results are rounded already.
_ONLY_MOVE = frozenset(
    name
    for names in (
        "broadcast_in_dim concatenate copy dynamic_slice dynamic_update_slice gather pad reshape",
        "rev scatter select_n slice split squeeze stack transpose unstack cond jit scan while",
    )
    for name in names.split()
)


def is_half(x: Any) -> bool:
    """Whether an array or an abstract value is of float16."""
    return str(x.dtype) == "float16"


def check_supported(primitive: str, avals: list[Any]) -> None:
    if primitive in _NEED_THE_BITS and any(map(is_half, avals)):
        raise FuseError("the bits of a float16 are not available")


def rounded(primitive: str, result: Value, aval: Any) -> Value:
    """A result of `primitive`, with the precision of its type."""
    return mapped(nearest_half, result) if is_half(aval) and primitive not in _ONLY_MOVE else result


def nearest_half(x: Node) -> Node:
    """The nearest float16, with ties to even, as a float32."""
    half, size = np.finfo(F16), abs(x)
    within = size.clamp(float(half.smallest_normal), float(half.max))
    power_of_two = (as_integer(within) & 0x7F800000).bits(F32)
    # Adding this pushes out the bits that float16 lacks, and the processor does the rounding.
    shifter = power_of_two * 2.0 ** (np.finfo(F32).nmant - half.nmant)
    nearest = (size + shifter) - shifter
    return (nearest > float(half.max)).choose(np.inf, nearest).apply("copysign", x)
