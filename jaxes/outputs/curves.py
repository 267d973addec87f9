"""Learning curves as numbers: read from a log, smoothed, and combined over seeds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxes.errors import JaxesError, unknown_name
from jaxes.outputs.confidence import mean_and_margin
from jaxes.storage import metrics
from jaxes.storage.folder import RunFolder

AXES = ("env_steps", "seconds", "iteration")
_ALWAYS_LOGGED = ("return_mean", "eval_return")
_BAND_POINTS = 400


class Curve(NamedTuple):
    """One seed's metric. Arrays are [point]."""

    x: dict[str, np.ndarray]  # by the name of the axis
    y: np.ndarray
    seeds_at_once: int  # that shared its seconds


class Band(NamedTuple):
    """Several seeds' curves as one. Arrays are [point]."""

    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def read_curve(folder: RunFolder, metric: str) -> Curve:
    names: dict[str, object] = {}
    points = []
    for row in metrics.read(folder.metrics_file):
        names |= row
        if row.get(metric) is not None:
            points.append([*(row[axis] for axis in AXES), row[metric], row.get("seeds_at_once", 1)])
    if names and metric not in {*names, *_ALWAYS_LOGGED}:
        raise unknown_name("metric", metric, names)
    if not points:
        raise JaxesError(f"{folder} has no {metric} yet; let it train for longer")
    *x, y, at_once = np.array(points, np.float64).T
    return Curve(dict(zip(AXES, x, strict=True)), y, int(at_once.max()))


def smoothed(y: np.ndarray, window: int) -> np.ndarray:
    """The mean of the points within `window // 2` on each side.

    Near an end the window narrows on both sides, so that a rising curve is not shifted.
    """
    if window < 2:
        return y
    index, sums = np.arange(len(y)), np.concatenate([[0], np.cumsum(y)])
    reach = np.minimum(window // 2, np.minimum(index, index[::-1]))
    return (sums[index + reach + 1] - sums[index - reach]) / (2 * reach + 1)


def combined(curves: Sequence[tuple[np.ndarray, np.ndarray]], log_x: bool = False) -> Band:
    """The mean of (x, y) curves over the range that all cover, and its 95% Student's t interval.

    With few seeds that interval reaches returns that no seed had, or that the task cannot give,
    so it is cut to the lowest and the highest seed.
    """
    if len(curves) == 1:
        ((x, y),) = curves
        return Band(x, y, y, y)
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    spaced: Any = np.geomspace if log_x else np.linspace
    grid = spaced(start, end, _BAND_POINTS) if start < end else np.array([start])
    values = np.array([np.interp(grid, x, y) for x, y in curves])
    mean, margin = mean_and_margin(values)
    low, high = np.clip([mean - margin, mean + margin], values.min(axis=0), values.max(axis=0))
    return Band(grid, mean, low, high)
