"""Threefry-2x32 with 20 rounds (Salmon et al., 2011)."""

from typing import Any

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def threefry2x32(key0: Any, key1: Any, x0: Any, x1: Any) -> list[Any]:
    """Two random words from a key and a counter. All are uint32, as nodes or as JAX arrays."""
    schedule = (key0, key1, key0 ^ key1 ^ _PARITY)
    x0, x1 = x0 + key0, x1 + key1
    for number in range(20):
        rotation = _ROTATIONS[number % 8]
        x0 = x0 + x1
        x1 = ((x1 << rotation) | (x1 >> (32 - rotation))) ^ x0
        if number % 4 == 3:
            injection = number // 4 + 1
            x0 = x0 + schedule[injection % 3]
            x1 = x1 + (schedule[(injection + 1) % 3] + injection)
    return [x0, x1]
