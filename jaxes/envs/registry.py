"""From a name or the user's object to an `Env`."""

import importlib
import sys
from types import ModuleType
from typing import Any

from jaxes.envs.protocol import Env
from jaxes.errors import JaxesError, unknown_name

# Each module has `names`, `from_name` and `from_object`. A bare name is looked up in this order.
_FAMILIES = {"gymnax": "jaxes.envs.gymnax_env", "brax": "jaxes.envs.brax_env"}


def make_env(source: Any, **env_args: Any) -> Env:
    """An environment from a name such as "brax:ant", or from a gymnax or brax object.

    `env_args` set constructor arguments, or the fields of gymnax's `EnvParams`.
    """
    if isinstance(source, Env):
        if env_args:
            raise JaxesError(f"{source} is already made; pass {', '.join(env_args)} with its name")
        return source
    if isinstance(source, str):
        family, name = resolve_name(source).split(":", 1)
        return _family(family).from_name(name, env_args)
    for family in _FAMILIES:
        # An object of a family that nobody has imported cannot exist.
        if family in sys.modules and (env := _family(family).from_object(source, env_args)):
            return env
    raise JaxesError(
        f"cannot make an environment from a {type(source).__name__}; "
        "pass a name such as 'brax:ant', or a gymnax or brax environment"
    )


def resolve_name(source: str) -> str:
    """The full "family:id" of a name that may lack its family."""
    prefix, _, name = source.rpartition(":")
    for family in _FAMILIES:
        if prefix in ("", family) and name in _family(family).names():
            return f"{family}:{name}"
    known = env_names() if prefix else [full.split(":", 1)[1] for full in env_names()]
    raise unknown_name("environment", source, known, hint="`jaxes list` shows them all")


def env_names() -> list[str]:
    return [f"{family}:{name}" for family in _FAMILIES for name in _family(family).names()]


def _family(name: str) -> ModuleType:
    return importlib.import_module(_FAMILIES[name])
