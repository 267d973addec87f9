"""Frames of gymnasium's and envpool's simulators, which draw themselves."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxes.envs import Transition
from jaxes.errors import JaxesError
from jaxes.host.callbacks import seeds_of
from jaxes.host.env import one_line
from jaxes.outputs.video.episode import Moment
from jaxes.rollouts.episode import ResetFunction, StepFunction
from jaxes.temporary import replaced

_ONLY_SLOT = np.zeros(1, int)


@contextlib.contextmanager
def simulator(env: Any, key: jax.Array) -> Iterator[tuple[ResetFunction, StepFunction]]:
    """One simulator, in this process. It is each moment's state, so draw a moment at once."""
    made = env.simulators(env.max_steps, render_mode="rgb_array")
    obs_tree = jax.tree.structure(env.observation_space)

    @_explained(env)
    def reset(_: jax.Array) -> tuple[Any, Any]:
        obs = made.reset(_ONLY_SLOT, np.asarray(seeds_of(key[None])))
        return made, obs_tree.unflatten(x[0] for x in obs)

    @_explained(env)
    def step(_: jax.Array, state: Any, action: jax.Array) -> Transition:
        obs, *rest = made.step(_ONLY_SLOT, np.asarray(action)[None])
        return Transition(made, obs_tree.unflatten(x[0] for x in obs), *(x[0] for x in rest))

    with contextlib.closing(made):
        yield reset, step


def seconds_per_step(env: Any) -> float:
    return float(env.seconds_per_step)


@contextlib.contextmanager
def painter(env: Any, width: int) -> Iterator[Callable[[Moment], np.ndarray]]:
    # pygame would look for a screen and a sound card, and complain of each at length.
    with replaced(os.environ, SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy"):
        yield lambda moment: picture(env, moment)


def picture(env: Any, moment: Moment) -> np.ndarray:
    with _explained(env):
        pixels = moment.state.render(0)
    if np.ndim(pixels) != 3:
        raise JaxesError(f"{env.name} draws no picture; make it with render_mode='rgb_array'")
    return np.asarray(pixels, np.uint8)


@contextlib.contextmanager
def _explained(env: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a simulator may raise anything
        raise JaxesError(f"cannot render {env.name}: {one_line(error)}") from error
