"""Read the text of a flag, or a value from a config file, as the type of its setting."""

import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from jaxes.errors import JaxesError

_WORDS = {"true": True, "false": False, "none": None}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a name"}


def container_of(annotation: Any) -> type | None:
    """`tuple` for a setting that lists values, `dict` for one of named values, otherwise None."""
    return typing.get_origin(_required(annotation))


def convert(name: str, value: Any, annotation: Any) -> Any:
    """`value` as `annotation`. TOML has no null, so "none" stands for None."""
    kind, container = _required(annotation), container_of(annotation)
    if kind is not annotation and guess(value) is None:
        return None
    if container is tuple:
        item_kind = typing.get_args(kind)[0]
        items = value if isinstance(value, list | tuple) else _split(str(value))
        if item_kind is not str:  # `--hidden 32,32` is one word
            items = [part for item in items for part in _split(str(item))]
        return tuple(convert(f"each of {name}", item, item_kind) for item in items)
    meant = value if kind is str else guess(value)
    if kind is bool:
        meant = _SWITCHES.get(str(value).lower(), meant)
    try:
        converted = msgspec.convert(meant, kind, strict=False)
    except msgspec.ValidationError:
        expected = _KINDS.get(kind, "a table of KEY = VALUE")
        raise JaxesError(f"{name} must be {expected}, not {value!r}") from None
    return {key: guess(item) for key, item in converted.items()} if container else converted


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


def is_storable(value: Any) -> bool:
    try:
        storable(value)
    except TypeError:
        return False
    return True


def as_text(value: Any) -> str:
    """A setting's value for a label or a folder's name. Layer widths read as 64x64."""
    if isinstance(value, list | tuple):
        are_counts = value and all(isinstance(item, int) for item in value)
        return "x".join(map(str, value)) if are_counts else f"[{','.join(map(as_text, value))}]"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings with each entry of a table under a name of its own, such as env_args.g."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_table = isinstance(value, Mapping)
        flat |= {f"{name}.{k}": v for k, v in value.items()} if is_table else {name: value}
    return flat


def _required(annotation: Any) -> Any:
    """X for `X | None`."""
    options = typing.get_args(annotation)
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return options[0] if is_union and type(None) in options else annotation


def _split(text: str) -> list[str]:
    return text.strip(" ()[]").replace(",", " ").split()
