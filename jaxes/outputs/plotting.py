"""`jaxes.plot`: learning curves, with a band where there are several seeds."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxes.errors import JaxesError, unknown_name
from jaxes.outputs.confidence import mean_and_margin
from jaxes.outputs.files import PLOT_TYPES, PathLike, checked_output, replacing
from jaxes.storage import metrics
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder

_AXES = {"env_steps": "environment steps", "seconds": "seconds of training"}
_METRICS = {"return_mean": "mean return", "eval_return": "evaluation return"}
_BAND_POINTS = 400


class _Group(NamedTuple):
    """Runs that differ in nothing but their seed."""

    config: Config
    names: list[str]
    seeds: dict[int, RunFolder]


def plot(
    runs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    metric: str = "return_mean",
    labels: Sequence[str] | None = None,
) -> Figure:
    """`metric` against steps and against time, written to `out` if that is given.

    Runs that differ only in their seed make one curve: their mean, with its 95% confidence
    interval, over the range that all of them cover. `labels` names the curves.
    """
    path = None if out is None else checked_output(out, PLOT_TYPES)
    folders = [runs] if isinstance(runs, str | os.PathLike) else runs
    groups = _grouped([RunFolder(folder) for folder in folders])
    if labels is not None and len(labels) != len(groups):
        raise JaxesError(f"there are {len(groups)} curves; give as many labels, not {len(labels)}")

    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, len(_AXES), sharey=True)
    default_labels = []
    for group in groups:
        curves = [_read_curve(folder, metric) for folder in group.seeds.values()]
        default_labels.append(_label(group, at_once=int(max(c[2].max() for c in curves))))
        for column, panel in enumerate(panels):
            x, mean, margin = _combined([(curve[column], curve[-1]) for curve in curves])
            (line,) = panel.plot(x, mean, linewidth=1.3, marker="o" if len(x) == 1 else "")
            if margin is not None:
                band = (mean - margin, mean + margin)
                panel.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)

    for panel, title in zip(panels, _AXES.values(), strict=True):
        panel.set_xlabel(title)
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    panels[0].set_ylabel(_METRICS.get(metric, metric), parse_math=False)
    environments = dict.fromkeys(group.config.setup.env for group in groups)
    figure.suptitle(", ".join(environments), parse_math=False)
    # Set afterwards, since a legend would read $ as mathematics and drop a name that starts with _.
    legend = panels[-1].legend(panels[-1].lines, ["run"] * len(groups), loc="lower right")
    for text, label in zip(legend.get_texts(), labels or default_labels, strict=True):
        text.set(text=label, parse_math=False)
    if path is not None:
        with replacing(path) as partial:
            figure.savefig(partial, dpi=130)
    return figure


def _grouped(folders: list[RunFolder]) -> list[_Group]:
    groups: list[_Group] = []
    for folder in folders:
        seeds = {run.config.loop.seed: run for run in folder.seed_runs()}
        unseeded = folder.config.with_loop(seed=0, seeds=1)
        # A seed that comes twice is no further evidence, so it gets a curve of its own.
        alike = (g for g in groups if g.config == unseeded and not g.seeds.keys() & seeds.keys())
        if (group := next(alike, None)) is None:
            groups.append(group := _Group(unseeded, [], {}))
        group.names.append(str(folder))
        group.seeds.update(seeds)
    if not groups:
        raise JaxesError("there is no run to plot; name at least one folder")
    return groups


def _label(group: _Group, at_once: int) -> str:
    name = group.names[0] + (", ..." if len(group.names) > 1 else "")
    seeds = f", {len(group.seeds)} seeds" if len(group.seeds) > 1 else ""
    shared = f", timed {at_once} at once" if at_once > 1 else ""
    return f"{name} ({group.config.setup.algo}{seeds}{shared})"


def _read_curve(folder: RunFolder, metric: str) -> np.ndarray:
    """Steps, seconds, the seeds that shared those seconds, and the metric, [4, point]."""
    names: dict[str, object] = {}
    points = []
    for row in metrics.read(folder.metrics_file):
        names |= row
        if row.get(metric) is not None:
            points.append(
                [*(row[axis] for axis in _AXES), row.get("seeds_at_once", 1), row[metric]]
            )
    if names and metric not in {*names, *_METRICS}:
        raise unknown_name("metric", metric, names)
    if not points:
        raise JaxesError(f"{folder} has no {metric} yet; let it train for longer")
    return np.array(points, np.float64).T


def _combined(
    curves: list[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """x, the mean of y over seeds, and its margin."""
    if len(curves) == 1:
        return (*curves[0], None)
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    grid = np.linspace(start, end, _BAND_POINTS) if start < end else np.array([start])
    return (grid, *mean_and_margin([np.interp(grid, x, y) for x, y in curves]))
