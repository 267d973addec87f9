"""The settings that every algorithm has."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from jaxes.errors import JaxesError

POLICY_FORMAT = 2


@dataclasses.dataclass(frozen=True)
class AlgorithmSettings:
    """The base of every algorithm's settings. Each field is a flag and a key of config.toml."""

    normalize_obs: bool = True
    """Standardise observations with running statistics."""
    policy_obs: tuple[str, ...] = ()
    """The keys of a Dict observation that the policy sees; by default, all but privileged*."""
    policy_format: int = POLICY_FORMAT
    """1 reads observations and writes actions as jaxes 0.1 did, for the runs that it stored."""

    def __post_init__(self) -> None:
        """Check these, and a subclass's switches and lists of keys."""
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.type is bool and not isinstance(value, bool):
                raise JaxesError(f"{field.name} must be true or false, not {value!r}")
            if field.type == tuple[str, ...]:
                object.__setattr__(self, field.name, as_keys(field.name, value))
        if self.policy_format not in (1, POLICY_FORMAT):
            raise JaxesError(f"policy_format must be 1 or 2, not {self.policy_format!r}")

    def evaluation_interval(self, eval_episodes: int) -> int:
        """The iterations between evaluations of so many episodes, unless the user sets them."""
        return 10


def as_keys(name: str, keys: Any) -> tuple[str, ...]:
    """The setting `name`, which is one key of a Dict observation or several, as a tuple."""
    keys = (keys,) if isinstance(keys, str) else () if keys is None else keys
    if not isinstance(keys, Sequence) or not all(isinstance(key, str) for key in keys):
        raise JaxesError(f"{name} must list keys of the observation, as in ['state'], not {keys!r}")
    return tuple(keys)
