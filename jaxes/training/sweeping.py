"""A sweep's work: build every point of a grid, then train those that are not yet done."""

import collections
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast, get_type_hints

from jaxes.algorithms.protocol import Algorithm
from jaxes.algorithms.table import ALGORITHMS
from jaxes.errors import JaxesError
from jaxes.settings.grid import Grid, folder_name, points_of
from jaxes.settings.run import LoopSettings
from jaxes.sharding.messages import from_leader, is_leader
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder
from jaxes.training.api import continue_run, train_seeds
from jaxes.training.record import Result
from jaxes.training.variants import Variant
from jaxes.training.watchers import Callback, with_keys

# The settings that compiled programs can take as arguments.
_REALS = {
    name
    for entry in ALGORITHMS.values()
    for name, kind in get_type_hints(entry.settings).items()
    if kind is float
}

log = logging.getLogger(__name__)


class Point(NamedTuple):
    """One combination of a grid's values, and its run."""

    values: dict[str, Any]
    folder: Path
    results: list[Result]  # one for each seed; none if it failed
    error: str | None = None


class Recipe(Protocol):
    """How a sweep makes its runs."""

    def build(self, point: Mapping[str, Any]) -> Algorithm: ...

    def describe(self, point: Mapping[str, Any], algo: Algorithm) -> Config:
        """The config that the point's run will have."""


class Job(NamedTuple):
    point: dict[str, Any]
    algo: Variant
    config: Config


def plan_jobs(recipe: Recipe, grid: Grid) -> list[Job]:
    """A job for each point. Building them all first finds a mistake before anything trains."""
    families = collections.defaultdict(list)
    for point in points_of(grid):
        families[folder_name(_shape_of(point))].append(point)
    traced = [name for name, values in grid.items() if name in _REALS and len(values) > 1]
    jobs = []
    for points in families.values():
        base = recipe.build(points[0])
        compiled: dict[Any, Any] = {}
        # A builder refuses a setting that it would ignore, but not while that has its default.
        defaults = vars(type(base.settings)())
        if untried := {k: grid[k][1] for k in traced if points[0][k] == defaults[k]}:
            base.rebuild(**untried)
        for point in points:
            algo = Variant(base, {name: point[name] for name in traced}, compiled)
            jobs.append(Job(point, algo, recipe.describe(point, cast(Algorithm, algo))))
    return jobs


def run_jobs(
    jobs: list[Job], out: RunFolder, callback: Callback | None, progress: bool
) -> list[Point]:
    """Train, or go on with, each job in its folder. One that fails does not stop the others."""
    points = []
    for number, job in enumerate(jobs, start=1):
        path = out.path / folder_name(job.point)
        if is_leader():
            log.info("point %d of %d: %s", number, len(jobs), path)
        try:
            points.append(Point(job.point, path, _run(job, path, callback, progress)))
        except JaxesError as error:
            if is_leader():
                log.warning("%s failed: %s", path.name, error)
            points.append(Point(job.point, path, [], str(error)))
        if number == len(jobs) or jobs[number].algo.base is not job.algo.base:
            job.algo.compiled.clear()
    return points


def check_unchanged(jobs: list[Job], out: RunFolder) -> None:
    """Refuse a folder in which a point was begun with other settings."""
    for job in jobs:
        run = RunFolder(out.path / folder_name(job.point))
        if not run.config_file.exists():
            run.check_unused()
            continue
        stored = run.config.fixed_values()
        stored["eval_every"] = stored.pop("eval_every")  # last, since it follows from others
        if change := job.config.first_change(stored):
            raise JaxesError(f"{run} has {change}; repeat its settings, or choose another folder")


def _run(job: Job, path: Path, callback: Callback | None, progress: bool) -> list[Result]:
    algo, setup = cast(Algorithm, job.algo), job.config.setup
    tell = callback and with_keys(callback, point=job.point)
    if from_leader(RunFolder(path).config_file.exists):
        return continue_run(RunFolder(path, job.config), algo, tell, progress)
    options: dict[str, Any] = {"init_from": setup.init_from, "sources": setup.sources}
    options |= vars(job.config.loop)
    return train_seeds(algo, out=path, callback=tell, progress=progress, **options)


def _shape_of(point: Mapping[str, Any]) -> dict[str, Any]:
    """The values that decide what is compiled."""
    free = {*_REALS, *vars(LoopSettings())}
    return {name: value for name, value in point.items() if name not in free}
