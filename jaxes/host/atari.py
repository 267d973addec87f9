"""Atari games, preprocessed once. Scores are never clipped, and an episode is a whole game."""

import functools
from collections.abc import Callable
from typing import Any

import ale_py
import cv2
import gymnasium
import numpy as np

from jaxes.envs.arguments import keyword_defaults
from jaxes.errors import JaxesError, check_choice, check_count

_UNSUPPORTED = ("game", "sound_obs", "continuous", "continuous_action_threshold")
_SNAPSHOTS_KEPT = 64
_snapshots: dict[tuple[str, int], Any] = {}  # of a game just loaded, by its settings and seed


def arguments() -> dict[str, Any]:
    both = keyword_defaults(ale_py.AtariEnv) | keyword_defaults(Atari)
    return {k: v for k, v in both.items() if k not in _UNSUPPORTED} | {"frameskip": None}


def maker(settings: dict[str, Any]) -> tuple[Callable[..., "Atari"], int]:
    """A function that makes the game, and the steps in its longest episode."""
    settings = dict(settings)
    frames = settings.pop("max_num_frames_per_episode")
    skip = settings["frameskip"]
    if isinstance(skip, list | tuple):
        if len(skip) != 2 or not 0 < skip[0] < skip[1]:
            raise JaxesError(f"frameskip must be a number, or a range such as (2, 5), not {skip}")
        skip = (skip[0] + skip[1] - 1) // 2
    check_count("frameskip", skip)
    return functools.partial(Atari, **settings), frames // skip


class Atari(gymnasium.Env):
    """The stock game, with the stock random numbers. Only what the policy sees differs.

    Args:
        frameskip: frames for each action, or a range [low, high) to draw from.
        obs_type: "grayscale", "rgb" or "ram". A picture is the brighter of the last two frames,
            since sprites flicker.
        size: the side that pictures are resized to.
        stack: the observations that the policy sees at once, oldest first on the last axis.
        noop_max: an episode starts with up to this many idle frames.
        **game: the other arguments of `ale_py.AtariEnv`.
    """

    def __init__(
        self,
        frameskip: Any = 4,
        obs_type: str = "grayscale",
        size: int = 84,
        stack: int = 4,
        noop_max: int = 0,
        **game: Any,
    ) -> None:
        check_choice("obs_type", obs_type, ("grayscale", "rgb", "ram"))
        check_count("size", size)
        check_count("stack", stack)
        check_count("noop_max", noop_max, least=0)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or it prints a banner
        self._game = ale_py.AtariEnv(frameskip=1, obs_type="ram", **game)
        self._settings = repr(game)
        self._buttons = [getattr(ale_py.Action, name) for name in self._game.get_action_meanings()]
        self._skip, self._type, self._size, self._noop_max = frameskip, obs_type, size, noop_max
        self._stack = stack
        self._frames: list[np.ndarray] = []
        self.render_mode = self._game.render_mode
        self.metadata = self._game.metadata | {"render_fps": 60 / np.mean(self._skips())}
        self.action_space = self._game.action_space
        self.observation_space = gymnasium.spaces.Box(0, 255, self._first().shape, np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        if seed is not None:
            self._load(seed)
        _, info = self._game.reset()
        if self._noop_max:
            for _ in range(self._game.np_random.integers(self._noop_max + 1)):
                self._game.ale.act(ale_py.Action.NOOP)
        return self._first(), info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        ale, skip, total, earlier = self._game.ale, self._skip, 0.0, None
        if isinstance(skip, list | tuple):
            skip = self._game.np_random.integers(*skip)
        for left in reversed(range(skip)):
            total += ale.act(self._buttons[action])
            if left == 1 and self._type != "ram":
                earlier = self._screen()
        self._frames = [*self._frames[1:], self._frame(earlier)]
        over = ale.game_over(with_truncation=False)
        return self._stacked(), total, over, ale.game_truncated(), {"lives": ale.lives()}

    def render(self) -> Any:
        return self._game.render()

    def _load(self, seed: int) -> None:
        """The stock seeded reset reads the ROM again, which takes as long as a short episode."""
        self._game.seed_game(seed)
        key = (self._settings, seed)
        if key in _snapshots:
            self._game.ale.restoreState(_snapshots[key])
            return
        self._game.load_game()
        _snapshots[key] = self._game.ale.cloneState(include_rng=True)
        if len(_snapshots) > _SNAPSHOTS_KEPT:
            del _snapshots[next(iter(_snapshots))]

    def _skips(self) -> Any:
        return range(*self._skip) if isinstance(self._skip, list | tuple) else self._skip

    def _screen(self) -> np.ndarray:
        ale = self._game.ale
        return ale.getScreenRGB() if self._type == "rgb" else ale.getScreenGrayscale()

    def _frame(self, earlier: np.ndarray | None) -> np.ndarray:
        if self._type == "ram":
            return self._game.ale.getRAM()
        screen = self._screen() if earlier is None else np.maximum(self._screen(), earlier)
        return cv2.resize(screen, (self._size, self._size), interpolation=cv2.INTER_AREA)

    def _first(self) -> np.ndarray:
        self._frames = [self._frame(None)] * self._stack
        return self._stacked()

    def _stacked(self) -> np.ndarray:
        if self._type == "ram":
            return np.concatenate(self._frames)
        return cv2.merge(self._frames).reshape(self._size, self._size, -1)
