"""Frames of gymnasium's and envpool's simulators, which draw themselves."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxes.errors import JaxesError
from jaxes.host.callbacks import seeds_of
from jaxes.host.env import one_line
from jaxes.outputs.video import episode
from jaxes.outputs.video.episode import Moment
from jaxes.temporary import replaced

_ONLY_SLOT = np.zeros(1, int)


class Watched(episode.Watched):
    """One simulator, in this process. It is each moment's state, so draw a moment at once."""

    def __iter__(self) -> Iterator[Moment]:
        env: Any = self._env
        simulator = env.simulators(env.max_steps, render_mode="rgb_array")
        obs_tree, carry = jax.tree.structure(env.observation_space), self._agent.initial_carry()

        def moment(step: int, obs: Any, total: float) -> Moment:
            self.last = Moment(step, simulator, obs_tree.unflatten(x[0] for x in obs), total)
            return self.last

        with contextlib.closing(simulator):
            with _explained(env):
                obs = simulator.reset(_ONLY_SLOT, np.asarray(seeds_of(self.key()[None])))
            yield (now := moment(0, obs, 0.0))
            for step in range(1, env.max_steps + 1):
                action, carry = self._agent.act(now.obs, carry)
                action = self._agent.policy.pack(action)
                with _explained(env):
                    after = simulator.step(_ONLY_SLOT, np.asarray(action)[None])
                yield (now := moment(step, after.obs, now.total_reward + float(after.reward[0])))
                if after.terminated[0] or after.truncated[0]:
                    break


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
