"""Frames of the user's `Env`: its own `render(state)`, or else a chart of the observation."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jaxes.errors import JaxesError, users_code
from jaxes.outputs.video.episode import Moment

Paint = Callable[[Moment], np.ndarray]


def seconds_per_step(env: Any) -> float:
    return float(getattr(env, "seconds_per_step", 0.1))


@contextlib.contextmanager
def painter(env: Any, width: int) -> Iterator[Paint]:
    if hasattr(env, "render"):
        yield lambda moment: _own_picture(env, moment)
    else:
        figure = Figure(figsize=(6, 5))
        yield lambda moment: draw_observation(figure, moment, env.name, width)


def _own_picture(env: Any, moment: Moment) -> np.ndarray:
    with users_code(f"{type(env).__name__}.render"):
        picture = np.asarray(env.render(moment.state))
        if picture.dtype != np.uint8 or picture.shape[2:] != (3,):
            raise JaxesError(
                "it must return uint8 of shape (height, width, 3), "
                f"not {picture.dtype} of shape {picture.shape}"
            )
    return picture


def draw_observation(figure: Figure, moment: Moment, name: str, width: int) -> np.ndarray:
    parts = [np.asarray(part, np.float64) for part in jax.tree.leaves(moment.obs)]
    axes = figure.gca()
    low, high = axes.get_ylim()
    axes.clear()
    if len(parts) == 1 and parts[0].ndim in (2, 3) and min(parts[0].shape[:2]) > 1:
        channels = np.atleast_3d(parts[0])
        axes.imshow(channels @ np.arange(1, channels.shape[-1] + 1))
    else:
        values = np.concatenate([part.ravel() for part in parts])
        axes.stairs(values, np.arange(values.size + 1) - 0.5, fill=True)
        axes.set_ylim(min(low, values.min()), max(high, values.max()))  # it only ever widens
    axes.set_xlabel("observation")
    return pixels(figure, moment, name, width)


def pixels(figure: Figure, moment: Moment, name: str, width: int) -> np.ndarray:
    title = f"{name}: step {moment.step}, return {moment.total_reward:.2f}"
    figure.suptitle(title, parse_math=False)
    figure.set_dpi(max(width, 120) / figure.get_figwidth())
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
