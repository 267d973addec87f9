"""Runs in groups that differ only in their seed, each labelled by the settings that differ."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxes.errors import JaxesError
from jaxes.settings.values import as_text, flattened
from jaxes.storage.folder import PathLike, RunFolder

_NO_EFFECT = {"seed", "seeds", "checkpoint_seconds", "tensorboard"}
# These often follow from another setting, so they are shown only if nothing else tells runs apart.
_MINOR = {"eval_every", "eval_episodes", "engine"}
_KIND = ("env", "algo")


class Group(NamedTuple):
    """Runs that differ in nothing but their seed."""

    settings: dict[str, Any]  # an entry of a table is under a name such as env_args.g
    folders: list[RunFolder]  # as they were named
    seeds: dict[int, RunFolder]


def group_runs(runs: PathLike | Sequence[PathLike]) -> list[Group]:
    """`runs` may also be folders of runs, such as a sweep's."""
    paths = [runs] if isinstance(runs, str | os.PathLike) else runs
    groups: list[Group] = []
    for folder in (folder for path in paths for folder in _runs_at(RunFolder(path))):
        seeds = {run.config.loop.seed: run for run in folder.seed_runs()}
        settings = flattened(folder.config.values())
        settings = {name: value for name, value in settings.items() if name not in _NO_EFFECT}
        # A seed that comes twice is no further evidence, so it gets a group of its own.
        alike = (g for g in groups if g.settings == settings and not g.seeds.keys() & seeds.keys())
        if (group := next(alike, None)) is None:
            groups.append(group := Group(settings, [], {}))
        group.folders.append(folder)
        group.seeds.update(seeds)
    if not groups:
        raise JaxesError("there is no run; name at least one folder")
    return groups


def differences(groups: Sequence[Group]) -> list[dict[str, Any]]:
    """For each group, the settings that set it apart from the others.

    Another environment or algorithm brings other tuned values for nearly everything, so the rest
    of the settings are compared only among groups that share those two.
    """
    kinds = _varying(groups, _KIND)
    found = []
    for group in groups:
        peers = [g for g in groups if all(g.settings[k] == group.settings[k] for k in _KIND)]
        names = _varying(peers, [k for g in peers for k in g.settings if k not in _MINOR])
        twins = [g for g in peers if not _varying([g, group], names)]
        names += _varying(twins, sorted(_MINOR))
        found.append({k: group.settings[k] for k in (*kinds, *names) if k in group.settings})
    return found


def labels(groups: Sequence[Group]) -> list[str]:
    """Such as "ppo, discount=0.9". A group that no setting marks out has its folder's name."""
    texts = [", ".join(map(_phrase, each.items())) for each in differences(groups)]
    named = []
    for group, text in zip(groups, texts, strict=True):
        folder = str(group.folders[0]) + (", ..." if len(group.folders) > 1 else "")
        is_clear = text and texts.count(text) == 1
        named.append(text if is_clear else f"{folder} ({text or group.settings['algo']})")
    return named


def _phrase(setting: tuple[str, Any]) -> str:
    name, value = setting
    return value if name in _KIND else f"{name.rpartition('.')[2]}={as_text(value)}"


def _varying(groups: Sequence[Group], names: Sequence[str]) -> list[str]:
    first = groups[0].settings
    return [
        name
        for name in dict.fromkeys(names)
        if any(group.settings.get(name) != first.get(name) for group in groups)
    ]


def _runs_at(folder: RunFolder) -> list[RunFolder]:
    if folder.path.name == folder.sweep_file.name:  # from a shell's `sweep/*`
        return []
    found = [] if folder.config_file.exists() else list(_runs_below(folder))
    if not found and folder.sweep_file.exists():
        raise JaxesError(f"no run of {folder} has begun; go on with `{folder.resume_command}`")
    return found or [folder]  # if it is not a run either, reading its config says so


def _runs_below(folder: RunFolder) -> Iterator[RunFolder]:
    for child in map(RunFolder, sorted(folder.path.glob("*/"), key=_in_numeric_order)):
        if child.sweep_file.exists():
            yield from _runs_below(child)
        elif child.config_file.exists() and child.has_begun():
            yield child


def _in_numeric_order(path: Path) -> list[Any]:
    parts = re.split(r"((?:(?<==)-)?\d+(?:\.\d+)?(?:e[-+]\d+)?)", path.name)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
