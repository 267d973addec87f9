"""What the settings of every algorithm say about a policy's observations and actions."""

from collections.abc import Sequence
from typing import Any

from jaxes.errors import JaxesError

POLICY_FORMAT = 2


def as_keys(name: str, keys: Any) -> tuple[str, ...]:
    """The setting `name`, which is one key of a Dict observation or several, as a tuple."""
    keys = (keys,) if isinstance(keys, str) else () if keys is None else keys
    if not isinstance(keys, Sequence) or not all(isinstance(key, str) for key in keys):
        raise JaxesError(f"{name} must list keys of the observation, as in ['state'], not {keys!r}")
    return tuple(keys)


def check_format(policy_format: Any) -> None:
    if policy_format not in (1, POLICY_FORMAT):
        raise JaxesError(f"policy_format must be 1 or {POLICY_FORMAT}, not {policy_format!r}")
