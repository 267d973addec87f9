"""Check `env_args` against what an environment accepts."""

import inspect
import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxes.errors import JaxesError, unknown_name


def _parameters(factory: Callable[..., Any]) -> list[inspect.Parameter]:
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # which would evaluate names that only a type checker has
        import annotationlib

        options["annotation_format"] = annotationlib.Format.STRING
    return list(inspect.signature(factory, **options).parameters.values())


def keyword_defaults(factory: Callable[..., Any]) -> dict[str, Any]:
    named = (p for p in _parameters(factory) if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
    return {p.name: p.default for p in named}


def takes_any(factory: Callable[..., Any]) -> bool:
    """Whether a function or class takes `**kwargs`."""
    return any(p.kind is p.VAR_KEYWORD for p in _parameters(factory))


def check_arguments(env_name: str, args: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    for name, value in args.items():
        if name not in defaults:
            raise unknown_name(f"{env_name} argument", name, defaults)
        default = defaults[name]
        # Text would otherwise pass for a true flag, or fail deep inside the physics.
        if isinstance(default, bool) and isinstance(value, str):
            raise JaxesError(f"{env_name} argument {name} must be true or false, not {value!r}")
        if isinstance(default, numbers.Real) and isinstance(value, str | list | tuple):
            raise JaxesError(f"{env_name} argument {name} must be a number, not {value!r}")
        if isinstance(default, tuple) and np.shape(value) != np.shape(default):
            raise JaxesError(
                f"{env_name} argument {name} must be like {list(default)}, not {value!r}"
            )
