"""Frames of gymnax's environments. Where gymnax draws nothing, they show the observation."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from gymnax.environments.environment import Environment
from gymnax.visualize import Visualizer, vis_gym
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jaxes.outputs.video.episode import Moment
from jaxes.temporary import replaced

Paint = Callable[[Moment], np.ndarray]

# The rates at which gymnasium shows them.
_FRAMES_PER_SECOND = {"CartPole-v1": 50, "Acrobot-v1": 15}
_VISUALIZED = (
    *(
        f"{game}-MinAtar"
        for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
    ),
    *(f"{task}-misc" for task in ("Pong", "PointRobot", "MetaMaze", "FourRooms")),
    "Catch-bsuite",
)


def seconds_per_step(env: Any) -> float:
    is_classic = _name(env) in vis_gym.SUPPORTED_GYM_ENVS
    return 1 / _FRAMES_PER_SECOND.get(_name(env), 30 if is_classic else 10)


@contextlib.contextmanager
def painter(env: Any, width: int) -> Iterator[Paint]:
    name = _name(env)
    if name in vis_gym.SUPPORTED_GYM_ENVS:
        # pygame would look for a screen and a sound card, and complain of each at length.
        with replaced(os.environ, SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy"):
            yield lambda moment: vis_gym.render_gym_frame(name, moment.state, env.params)
    elif name in _VISUALIZED:
        visualizer = Visualizer(env.stock, env.params, [])
        try:
            yield lambda moment: _visualize(visualizer, moment, env.name, width)
        finally:
            plt.close(visualizer.fig)
    else:
        figure = Figure(figsize=(6, 5))
        yield lambda moment: _draw_observation(figure, moment, env.name, width)


def _name(env: Any) -> str:
    """gymnax's name for `env`, or "" for a wrapper, whose state gymnax's drawings cannot read."""
    return str(env.stock.name) if isinstance(env.stock, Environment) else ""


def _visualize(visualizer: Visualizer, moment: Moment, name: str, width: int) -> np.ndarray:
    visualizer.state_seq = [moment.state]
    if moment.step == 0:
        visualizer.init()
    visualizer.update(0)
    visualizer.ax.set_title("")
    return _pixels(visualizer.fig, moment, name, width)


def _draw_observation(figure: Figure, moment: Moment, name: str, width: int) -> np.ndarray:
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
    return _pixels(figure, moment, name, width)


def _pixels(figure: Figure, moment: Moment, name: str, width: int) -> np.ndarray:
    title = f"{name}: step {moment.step}, return {moment.total_reward:.2f}"
    figure.suptitle(title, parse_math=False)
    figure.set_dpi(max(width, 120) / figure.get_figwidth())
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
