"""sweep.toml: a config file with a table `grid`, beside a run's folder for each point."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_type_hints

import tomli_w

from jaxes.algorithms.table import ALGORITHMS
from jaxes.errors import JaxesError
from jaxes.settings.grid import Grid, parse_grid
from jaxes.settings.run import LoopSettings, Setup
from jaxes.settings.values import convert, flattened, storable
from jaxes.storage.config import read_values
from jaxes.storage.folder import PathLike, RunFolder

_PARTS = (Setup, LoopSettings, *(entry.settings for entry in ALGORITHMS.values()))
_TYPES = {name: kind for part in _PARTS for name, kind in get_type_hints(part).items()}
_FROM_OBJECTS = "from_objects"


def checked_grid(grid: Any, fixed: Mapping[str, Any]) -> Grid:
    """`grid` with typed values. It may not have a setting that is also among the `fixed` ones."""
    parsed = parse_grid(flattened(grid) if isinstance(grid, Mapping) else grid, _TYPES)
    for name in parsed.keys() & flattened(fixed).keys():
        raise JaxesError(f"{name} is given both in the grid and alone; keep one")
    return parsed


def absolute(path: PathLike) -> str:
    """A path that still holds when the sweep goes on from another folder."""
    if not isinstance(path, str | os.PathLike):
        raise JaxesError("a sweep starts only from a stored agent; give init_from a run's folder")
    return str(Path(path).expanduser().resolve())


def write(folder: RunFolder, values: Mapping[str, Any] | None, grid: Grid) -> None:
    """Record a sweep. One that was made from Python objects has no `values`."""
    if not folder.sweep_file.exists():
        folder.check_unused()
    record: dict[str, Any] = {_FROM_OBJECTS: True}
    if values is not None:
        record = {k: convert(k, x, _TYPES[k]) if k in _TYPES else x for k, x in values.items()}
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.write_whole(folder.sweep_file, tomli_w.dumps(storable(record | {"grid": grid})))


def read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings in a config file, and its grid."""
    values = read_values(path)
    if _FROM_OBJECTS in values:
        raise JaxesError(f"{path} is a sweep of Python objects; call jaxes.sweep again as before")
    if not isinstance(grid := values.pop("grid", {}), dict):
        raise JaxesError(f"{path} must have its grid as a table [grid], with lines like a = [1, 2]")
    return values, flattened(grid)
