"""`jaxes sweep`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from jaxes.cli import train
from jaxes.cli.startup import start_jax
from jaxes.errors import JaxesError
from jaxes.settings.grid import at_point, points_of
from jaxes.settings.values import flattened, guess
from jaxes.storage import sweeps
from jaxes.training.configure import check_given

SETTINGS = train.SETTINGS


@dataclass(frozen=True, kw_only=True)
class Arguments(train.Arguments):
    """Train a run for each point of a grid, and compare them.

    The same command, or `jaxes resume DIR`, goes on with a sweep that was stopped.
    """

    grid: dict[str, str] | None = None
    """The values of each setting, as in sigma=0.1,0.3 hidden=16,32x32 env_args.g=5,10."""
    out: Annotated[str | None, "DIR"] = None
    """Gets a run's folder for each point; by default, a new one in runs/."""


def run(arguments: Arguments, **flags: Any) -> None:
    run_joined(arguments, flags, arguments.join())


def run_joined(arguments: Arguments, flags: dict[str, Any], once: Callable[..., Any]) -> None:
    """`run`, in a process that has joined the others. `once` is what joining gave."""
    flags |= {} if arguments.env is None else {"env": arguments.env}
    typed = arguments.typed(flags)
    values, written, given = once(lambda: _checked_values(arguments, flags, typed))
    grid, out = sweeps.checked_grid(written, {}), values.pop("out", None)
    start_jax(given.get("x64", False))

    from jaxes.envs.registry import after_importing
    from jaxes.outputs.comparison import compare
    from jaxes.training.sweep_api import FromValues, run_sweep

    own = train.own_code(given, typed)
    if "env" in flags:
        values["env"] = after_importing(flags["env"])
    points = run_sweep(FromValues(values, own, arguments.workers), grid, arguments.out or out)

    trained = [point.folder for point in points if point.results]
    env, policy = own.get("env"), own.get("policy")
    once(lambda: print(compare(trained, env=env, policy=policy, workers=arguments.workers)))
    if failed := [point for point in points if point.error]:
        raise JaxesError(
            f"{len(failed)} of {len(points)} points failed, and {failed[0].folder.name} said: "
            f"{failed[0].error}"
        )


def _checked_values(
    arguments: Arguments, flags: dict[str, Any], typed: dict[str, str]
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The settings of all points, the grid, and the first point's checked values."""
    file = arguments.config
    values, stored = ({}, {}) if file is None else sweeps.read(Path(file).expanduser())
    grid = sweeps.checked_grid(stored, {}) if stored else {}
    grid = {key: grid[key] for key in grid if key not in flattened(flags)}
    if arguments.grid or not grid:
        grid |= sweeps.checked_grid(arguments.grid, flags)
    values = train.over_file(flags, values)
    if guess(values.get("init_from")) is not None:
        values["init_from"] = sweeps.absolute(values["init_from"])
    settings = {name: value for name, value in values.items() if name != "out"}
    checked = [check_given(at_point(settings, point), typed) for point in points_of(grid)]
    return values, grid, checked[0]
