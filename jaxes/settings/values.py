"""Read the text of a flag, or a value from a config file, as the type of its setting."""

import math
import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from jaxes.errors import JaxesError

_WORDS = {"true": True, "false": False, "none": None}
_SWITCHES = {"yes": True, "on": True, "1": True, "no": False, "off": False, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a name"}


def container_of(annotation: Any) -> type | None:
    """`tuple` for a setting that lists values, `dict` for one of named values, otherwise None."""
    origin = typing.get_origin(_required(annotation))
    if origin is None:
        return None
    return dict if issubclass(origin, Mapping) else tuple


def convert(name: str, value: Any, annotation: Any) -> Any:
    """`value` as `annotation`. TOML has no null, so "none" stands for None."""
    kind = _required(annotation)
    if kind is not annotation and guess(value) is None:
        return None
    if container_of(kind) is dict:
        if not isinstance(value, Mapping):
            raise JaxesError(f"{name} must be a table of KEY = VALUE, not {value!r}")
        return {key: guess(item) for key, item in value.items()}
    if container_of(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        parts = [p for x in items for p in (_split(x) if isinstance(x, str) else [x])]
        return tuple(convert(f"each of {name}", part, typing.get_args(kind)[0]) for part in parts)
    return _scalar(name, value, kind)


def guess(value: Any) -> Any:
    """A value whose type nobody declared, such as an environment's argument."""
    if isinstance(value, list | tuple):
        return tuple(guess(item) for item in value)
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if "," in text or text.startswith(("(", "[")):
        return guess(_split(text))
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return value


def storable(value: Any) -> Any:
    """`value` as TOML can hold it. Raises TypeError for any other object."""
    if value is None:
        return "none"
    if isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, Mapping):
        return {key: storable(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [storable(item) for item in value]
    raise TypeError(f"a {type(value).__name__} is not a plain value")


def _scalar(name: str, value: Any, kind: Any) -> Any:
    if kind not in _KINDS:
        return guess(value)
    text = str(value).strip()
    if kind is str and isinstance(value, str):
        return value
    if kind is bool and isinstance(truth := (_WORDS | _SWITCHES).get(text.lower()), bool):
        return truth
    if kind in (int, float):
        try:
            number = Decimal(text)
            if kind is float and not number.is_nan():
                return float(number)
            if math.isfinite(number) and number == int(number):
                return int(number)
        except (InvalidOperation, ValueError):
            pass
    raise JaxesError(f"{name} must be {_KINDS[kind]}, not {value!r}")


def _required(annotation: Any) -> Any:
    """X for `X | None`."""
    options = typing.get_args(annotation)
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return options[0] if is_union and type(None) in options else annotation


def _split(text: str) -> list[str]:
    return text.strip(" ()[]").replace(",", " ").split()
