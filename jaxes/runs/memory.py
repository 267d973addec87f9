"""Refuse a job that cannot fit, before it takes the machine down."""

from typing import Any

import jax
import psutil

from jaxes.errors import JaxesError

_FIX = "use a smaller population or network, or fewer episodes, environments or seeds"


def check_bytes(needed: int) -> None:
    device = jax.local_devices()[0]
    free = (device.memory_stats() or {}).get("bytes_limit") or psutil.virtual_memory().available
    if needed > free:
        raise JaxesError(
            f"this job needs at least {needed / 2**30:,.1f} GiB of memory and the "
            f"{device.platform.upper()} has {free / 2**30:,.1f} GiB free; {_FIX}"
        )


def compiled(traced: Any) -> Any:
    """Compile a traced function, and check that it has room to run."""
    program = traced.lower().compile()
    use = program.memory_analysis()
    check_bytes(use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes)
    return program
