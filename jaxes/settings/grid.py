"""A sweep's grid: its keys, its values, and the name of each point's folder."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from jaxes.errors import JaxesError, unknown_name
from jaxes.settings.values import as_text, container_of, convert, guess, is_storable

Grid = dict[str, list[Any]]

_MOST_POINTS = 10_000
_ONE_VALUE = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^,])+")  # commas in brackets do not count
_HINT = "use a flag of `jaxes train`, or env_args.KEY for an argument of the environment"
_RECORD = "it only records what a run was given"
_NOT_SWEPT = {"x64": "it holds for a whole process", "custom": _RECORD, "sources": _RECORD}


def parse_grid(grid: Any, types: Mapping[str, Any]) -> Grid:
    """Each key's values, as its type among `types`. Text such as "1,2" lists several.

    A key such as env_args.g is an entry of a table.
    """
    if not isinstance(grid, Mapping) or not grid:
        raise JaxesError("a sweep needs a grid of settings, as in --grid sigma=0.1,0.3")
    parsed: Grid = {}
    for written, values in grid.items():
        name, dot, entry = str(written).partition(".")
        name = re.sub(r"_arg$", "_args", name.replace("-", "_"))
        if name not in types:
            raise unknown_name("setting", name, types, hint=_HINT)
        if name in _NOT_SWEPT:
            raise JaxesError(f"{name} cannot be in a grid, since {_NOT_SWEPT[name]}")
        if bool(entry) != (container_of(types[name]) is dict):
            example = "env_args.g" if entry else f"{name}.KEY"
            raise JaxesError(f"{written} names no one value; an entry of a table is like {example}")
        key = name + dot + entry
        if key in parsed:
            raise JaxesError(f"the grid has {key} twice; list all its values in one place")
        parsed[key] = [_typed(key, x, None if entry else types[name]) for x in _listed(key, values)]
        names = [folder_name({key: value}) for value in parsed[key]]
        if twice := [name for name in names if names.count(name) > 1]:
            raise JaxesError(f"the grid has {twice[0]} twice; list each value once")
    if (count := math.prod(map(len, parsed.values()))) > _MOST_POINTS:
        raise JaxesError(f"the grid has {count:,} points; keep it to {_MOST_POINTS:,}")
    return parsed


def points_of(grid: Grid) -> list[dict[str, Any]]:
    """Every combination of values. The last key changes fastest."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def at_point(values: Mapping[str, Any], point: Mapping[str, Any]) -> dict[str, Any]:
    """The settings `values`, with those of one point in their place."""
    merged = dict(values)
    for key, value in point.items():
        name, _, entry = key.partition(".")
        merged[name] = {**merged.get(name, {}), entry: value} if entry else value
    return merged


def folder_name(point: Mapping[str, Any]) -> str:
    """Such as sigma=0.1,hidden=32x32, with no character that a shell or a path would act on."""
    name = ",".join(f"{key}={as_text(value)}" for key, value in point.items())
    return re.sub(r"[^\w.=,+-]", "_", name.replace("[]", "empty"))


def _listed(key: str, values: Any) -> list[Any]:
    if isinstance(values, str):
        values = [text.strip() for text in _ONE_VALUE.findall(values)]
    elif hasattr(values, "tolist"):  # an array
        values = values.tolist()
    if not isinstance(values, Iterable) or not (values := list(values)):
        raise JaxesError(f"the grid must list values for {key}, as in {key}=A,B")
    return values


def _typed(key: str, value: Any, annotation: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not is_storable(value):
        raise JaxesError(f"a grid holds plain values, and {key} has a {type(value).__name__}")
    if annotation is None:
        return guess(value)
    if container_of(annotation) is tuple and isinstance(value, str):
        value = re.sub(r"(?<=\d)x(?=\d)", ",", value)  # 32x32 is two layers
    return convert(key, value, annotation)
