"""`jaxes.sweep`: a run for each point of a grid."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax

from jaxes.algorithms import table
from jaxes.algorithms.protocol import Algorithm
from jaxes.envs.registry import after_importing, make_env, names_code, resolve_name
from jaxes.errors import JaxesError
from jaxes.settings.grid import Grid, at_point, points_of
from jaxes.settings.run import LoopSettings, Setup
from jaxes.settings.sources import as_entries
from jaxes.settings.values import is_storable
from jaxes.sharding.messages import from_leader
from jaxes.storage import sweeps
from jaxes.storage.config import Config
from jaxes.storage.folder import PathLike, RunFolder
from jaxes.training.configure import check_given, tuned_loop, with_tuned
from jaxes.training.from_config import as_started_from, build_algorithm, describe
from jaxes.training.sweeping import Point, Recipe, check_unchanged, plan_jobs, run_jobs
from jaxes.training.watchers import Callback


def sweep(
    env: Any,
    grid: Mapping[str, Any],
    out: PathLike | None = None,
    callback: Callback | None = None,
    *,
    progress: bool = True,
    **settings: Any,
) -> list[Point]:
    """Train a run for each combination of `grid`'s values. The same call goes on after a kill.

    Points that differ only in the algorithm's real numbers share one compilation.

    Args:
        env: anything that `make_env` accepts, or an algorithm from `jaxes.es` or `jaxes.ppo`.
            It is None if the grid has `env`.
        grid: the values of each setting, as in {"sigma": [0.1, 0.3], "env_args.g": [5, 10]}.
        out: gets a run's folder for each point; by default, a new one in runs/.
        callback: as for `jaxes.train`, with the grid's values added as "point".
        progress: False hides the bars.
        **settings: the flags of `jaxes train`, such as `algo`, `seeds` and `env_steps`, or the
            arguments of `jaxes.es` or `jaxes.ppo`.
    """
    parsed = sweeps.checked_grid(grid, settings)
    if settings.get("x64") and not jax.enable_x64.value:
        raise JaxesError("x64 holds for a whole process; set JAX's jax_enable_x64 first")
    if settings.get("init_from") is not None:
        settings["init_from"] = sweeps.absolute(settings["init_from"])
    recipe: Recipe = _FromObjects(env, settings)
    if isinstance(env, str | None) and is_storable(settings):
        settings |= {} if env is None else {"env": after_importing(env)}
        recipe = FromValues(settings, {"env": str(env)} if names_code(env) else {})
    return run_sweep(recipe, parsed, out, callback, progress)


def run_sweep(
    recipe: Recipe,
    grid: Grid,
    out: PathLike | None,
    callback: Callback | None = None,
    progress: bool = True,
) -> list[Point]:
    """Record the sweep in its folder, and train it. The points come in the grid's order."""
    jobs = plan_jobs(recipe, grid)

    def begin() -> str:
        name = jobs[0].config.setup.env.rpartition(":")[2]
        folder = RunFolder.fresh(f"{name}-sweep") if out is None else RunFolder(out)
        check_unchanged(jobs, folder)
        sweeps.write(folder, recipe.record() if isinstance(recipe, FromValues) else None, grid)
        return str(folder)

    folder = RunFolder(from_leader(begin))
    points, order = run_jobs(jobs, folder, callback, progress), points_of(grid)
    if all(point.error for point in points):
        raise JaxesError(f"every point failed; the first said: {points[0].error}")
    return sorted(points, key=lambda point: order.index(point.values))


@dataclass(frozen=True)
class FromValues:
    """Runs from plain values, as the command makes them."""

    values: dict[str, Any]
    own: dict[str, str]  # the FILE.py:NAME that the user has typed for each part
    workers: int | None = None

    def build(self, point: Mapping[str, Any]) -> Algorithm:
        config = self._config(point)
        setup = config.setup.with_workers(self.workers)
        return build_algorithm(dataclasses.replace(config, setup=setup), own=self.own)

    def describe(self, point: Mapping[str, Any], algo: Algorithm) -> Config:
        config = self._config(point)
        return describe(algo, config.loop, config.setup.init_from, as_entries(self.own))

    def record(self) -> dict[str, Any]:
        """The values for sweep.toml. As a run's config does, it lists the code to name again."""
        own = {"custom": tuple(self.own), "sources": as_entries(self.own)}
        return self.values | (own if self.own else {})

    def _config(self, point: Mapping[str, Any]) -> Config:
        given = check_given(at_point(self.values, point), self.own)
        if "env" in self.own:
            name = make_env(self.own["env"], **given.get("env_args", {})).name
        else:
            name = resolve_name(given["env"])
        return with_tuned(given | {"algo": table.resolve_algorithm(given["algo"])}, name)


@dataclass(frozen=True)
class _FromObjects:
    """Runs from the user's objects, as `jaxes.es` or `jaxes.ppo` and `jaxes.train` make them."""

    source: Any  # an algorithm, or an environment
    settings: dict[str, Any]

    def build(self, point: Mapping[str, Any]) -> Algorithm:
        given = at_point(self.settings, point)
        origin, others = given.get("init_from"), {*vars(LoopSettings()), "init_from", "x64"}
        algo = self._algorithm({k: v for k, v in given.items() if k not in others})
        return algo if origin is None else as_started_from(algo, RunFolder(origin).config)

    def _algorithm(self, given: dict[str, Any]) -> Algorithm:
        if hasattr(self.source, "rebuild"):
            return self.source.rebuild(**given)
        env = make_env(self.source, **given.pop("env_args", {}))
        name, policy = given.pop("algo", Setup.algo), given.pop("policy", None)
        return table.build(table.resolve_algorithm(name), env, policy, tuned=True, **given)

    def describe(self, point: Mapping[str, Any], algo: Algorithm) -> Config:
        given = at_point(self.settings, point)
        loop = tuned_loop(algo, {k: v for k, v in given.items() if k in vars(LoopSettings())})
        return describe(algo, loop, given.get("init_from"), ())
