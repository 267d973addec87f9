"""gymnasium environments as `Simulators`."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from jaxes.host.env import Leaves, Stepped
from jaxes.host.spaces import to_actions, to_leaves
from jaxes.host.worker import beat


class GymSimulators:
    """One gymnasium environment for each slot, made anew for each episode unless `reuse`."""

    def __init__(
        self,
        make: Callable[..., gymnasium.Env],
        max_steps: int,
        reuse: bool = False,
        **options: Any,
    ) -> None:
        self._make, self._reuse, self._max_steps, self._options = make, reuse, max_steps, options
        self._envs: dict[int, gymnasium.Env] = {}

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Leaves:
        observations = []
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            if slot in self._envs and not self._reuse:
                self._envs.pop(slot).close()
            if slot not in self._envs:
                env = self._envs[slot] = with_limit(self._make(**self._options), self._max_steps)
                self._observation_space = env.observation_space
                self._action_space = env.action_space
            observations.append(self._envs[slot].reset(seed=seed)[0])
            beat()
        return to_leaves(self._observation_space, observations)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Stepped:
        results = []
        for slot, action in zip(
            slots.tolist(), to_actions(self._action_space, actions), strict=True
        ):
            results.append(self._envs[slot].step(action))
            beat()
        obs, reward, terminated, truncated, _ = zip(*results, strict=True)
        return Stepped(
            to_leaves(self._observation_space, obs),
            np.array(reward, float).reshape(len(slots)),
            np.array(terminated, bool).reshape(len(slots)),
            np.array(truncated, bool).reshape(len(slots)),
        )

    def render(self, slot: int) -> Any:
        return self._envs[slot].render()

    def close(self) -> None:
        while self._envs:
            self._envs.popitem()[1].close()


def wrappers[W](env: Any, kind: type[W]) -> list[W]:
    """The wrappers of one kind around an environment."""
    if not isinstance(env, gymnasium.Wrapper):
        return []
    return [env] * isinstance(env, kind) + wrappers(env.env, kind)  # type: ignore[return-value]


def with_limit(env: gymnasium.Env, max_steps: int) -> gymnasium.Env:
    """`env` with each `TimeLimit` raised to `max_steps`, since the rollout counts steps itself."""
    for limit in wrappers(env, gymnasium.wrappers.TimeLimit):
        limit._max_episode_steps = max(limit._max_episode_steps, max_steps)
    return env
