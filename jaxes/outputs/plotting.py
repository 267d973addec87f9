"""`jaxes.plot`: learning curves, with a band where there are several seeds."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, StrMethodFormatter, SymmetricalLogLocator

from jaxes.errors import JaxesError, check_choice, check_count
from jaxes.outputs import groups as grouping
from jaxes.outputs.curves import Curve, combined, read_curve, smoothed
from jaxes.outputs.files import PLOT_TYPES, PathLike, checked_output, replacing

# By the name that the user gives: the key in the log, and the axis's title.
_AXES = {
    "steps": ("env_steps", "environment steps"),
    "seconds": ("seconds", "seconds of training"),
    "iterations": ("iteration", "iterations"),
}
_METRICS = {"return_mean": "mean return", "eval_return": "evaluation return"}
_PANEL_INCHES = (4.8, 3.6)
_LETTERS_IN_A_PANEL = 55
_DASHES = ("-", "--", ":", "-.")  # once the colours are used up


def plot(
    runs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    metric: str = "return_mean",
    labels: Sequence[str] | None = None,
    against: str | Sequence[str] = ("steps", "seconds"),
    smooth: int = 1,
    log_x: bool = False,
    log_y: bool = False,
    title: str | None = None,
) -> Figure:
    """`metric` as training goes on, written to `out` if that is given.

    Runs that differ only in their seed make one curve: their mean, with its 95% confidence
    interval as far as the seeds reach.

    Args:
        runs: runs' folders, or folders of runs, such as a sweep's.
        out: a .png, .svg or .pdf.
        metric: a key of `metrics.jsonl`.
        labels: a name for each curve; by default, the settings that differ.
        against: a panel for each of "steps", "seconds" and "iterations" that it names.
        smooth: each seed's curve is a moving average of about so many of its points.
        log_x: a logarithmic x axis.
        log_y: a logarithmic y axis, which is linear around zero if the curves reach it.
        title: by default, the environments.
    """
    path = None if out is None else checked_output(out, PLOT_TYPES)
    check_count("smooth", smooth)
    against = [against] if isinstance(against, str) else list(against)
    for name in against or [""]:
        check_choice("axis", name, _AXES)
    groups = grouping.group_runs(runs)
    if labels is not None and len(labels) != len(groups):
        raise JaxesError(f"there are {len(groups)} curves; give as many labels, not {len(labels)}")
    curves = [[read_curve(run, metric) for run in group.seeds.values()] for group in groups]

    width, height = _PANEL_INCHES
    figure = Figure(figsize=(width * len(against), height), layout="constrained")
    panels = figure.subplots(1, len(against), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, against, strict=True):
        for number, seeds in enumerate(curves):
            _draw(panel, number, seeds, _AXES[name][0], smooth, log_x)
        _dress(panel, name, log_x)
    if log_y:
        _logarithmic_y(panels[0])
    smoothing = f" (moving average of {smooth})" if smooth > 1 else ""
    panels[0].set_ylabel(_METRICS.get(metric, metric) + smoothing, parse_math=False)

    letters = _LETTERS_IN_A_PANEL * len(panels)
    if title is None:
        title = ", ".join(dict.fromkeys(group.settings["env"] for group in groups))
    figure.suptitle(textwrap.fill(title, letters), parse_math=False)
    notes = [_note(seeds, is_timed="seconds" in against) for seeds in curves]
    heading = notes[0] if len(set(notes)) == 1 else ""
    if labels is None:
        pairs = zip(grouping.labels(groups), notes, strict=True)
        labels = [text if heading or not note else f"{text} ({note})" for text, note in pairs]
    _legend_below(figure, [textwrap.fill(label, letters) for label in labels], heading)
    if path is not None:
        # Publishers refuse the Type 3 fonts that a PDF would otherwise get.
        with replacing(path) as partial, matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(partial, dpi=200)
    return figure


def _draw(
    panel: Axes, number: int, seeds: list[Curve], axis: str, smooth: int, log_x: bool
) -> None:
    points = [(curve.x[axis], smoothed(curve.y, smooth)) for curve in seeds]
    if log_x:  # which has no place for the evaluation before training
        points = [(x[x > 0], y[x > 0]) for x, y in points]
        if not all(len(x) for x, _ in points):
            raise JaxesError("a run has only its point at 0, which a logarithmic axis cannot show")
    band = combined(points, log_x)
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
    turn, place = divmod(number, len(colours))
    style: dict[str, Any] = {"linestyle": _DASHES[turn % len(_DASHES)], "linewidth": 1.3}
    marker = "o" if len(band.x) == 1 else ""
    panel.plot(band.x, band.mean, color=colours[place], marker=marker, **style)
    if len(seeds) > 1:
        panel.fill_between(band.x, band.low, band.high, color=colours[place], alpha=0.2, lw=0)


def _dress(panel: Axes, name: str, log_x: bool) -> None:
    panel.set_xlabel(_AXES[name][1])
    panel.grid(alpha=0.3)
    panel.spines[["top", "right"]].set_visible(False)
    if log_x:
        panel.set_xscale("log")
    elif name == "steps":
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def _logarithmic_y(panel: Axes) -> None:
    low, high = panel.dataLim.intervaly
    panel.set_yscale("log" if low > 0 else "symlog")
    if high < 0 and low / high < 100:  # powers of ten alone would leave one tick, or none
        ticks = SymmetricalLogLocator(panel.yaxis.get_transform(), subs=(1, 2, 3, 5, 7))
        panel.yaxis.set(major_locator=ticks, major_formatter=StrMethodFormatter("{x:g}"))


def _note(seeds: list[Curve], is_timed: bool) -> str:
    at_once = max(curve.seeds_at_once for curve in seeds)
    parts = [f"{len(seeds)} seeds"] if len(seeds) > 1 else []
    parts += [f"timed {at_once} at once"] if is_timed and at_once > 1 else []
    return ", ".join(parts)


def _legend_below(figure: Figure, labels: list[str], heading: str) -> None:
    """Under the panels, in as many columns as fit. The figure grows, so that no panel shrinks."""
    lines = figure.axes[0].lines
    balanced = {math.ceil(len(labels) / rows) for rows in range(1, len(labels) + 1)}
    for columns in sorted((count for count in balanced if count <= 6), reverse=True):
        legend = figure.legend(
            lines, ["run"] * len(labels), loc="outside lower center", ncols=columns, frameon=False
        )
        legend.set_title(heading)
        # Set afterwards, since a legend reads $ as mathematics and drops a name that starts with _.
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, parse_math=False)
        width, height = (pixels / figure.dpi for pixels in legend.get_window_extent().size)
        if width < figure.get_figwidth() or columns == 1:
            break
        legend.remove()
    figure.set_size_inches(max(figure.get_figwidth(), width + 0.2), figure.get_figheight() + height)
