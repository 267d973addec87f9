"""Frames of gymnax's environments. Where gymnax draws nothing, they show the observation."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from gymnax.environments.environment import Environment
from gymnax.visualize import Visualizer, vis_gym
from matplotlib.figure import Figure

from jaxes.outputs.video.episode import Moment
from jaxes.outputs.video.own_frames import Paint, draw_observation, pixels
from jaxes.temporary import replaced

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
        yield lambda moment: draw_observation(figure, moment, env.name, width)


def _name(env: Any) -> str:
    """gymnax's name for `env`, or "" for a wrapper, whose state gymnax's drawings cannot read."""
    return str(env.stock.name) if isinstance(env.stock, Environment) else ""


def _visualize(visualizer: Visualizer, moment: Moment, name: str, width: int) -> np.ndarray:
    visualizer.state_seq = [moment.state]
    if moment.step == 0:
        visualizer.init()
    visualizer.update(0)
    visualizer.ax.set_title("")
    return pixels(visualizer.fig, moment, name, width)
