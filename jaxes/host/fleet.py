"""Simulators in the workers that the parent steps, for a policy that stays in the parent.

The parent keeps each episode's seed and its actions so far. A worker is only a cache of those,
so one replay serves both for a worker that has died and for a run that is resumed.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxes.host.env import HostEnv, Leaves, Simulators, Stepped
from jaxes.host.pool import Resident, simulators_of
from jaxes.host.spaces import blank


class History(NamedTuple):
    """Episodes so far, [slot, ...]."""

    seed: Any
    length: Any
    actions: Any  # [slot, time, ...]; zero from `length` on


class Fleet:
    """Simulators divided among the workers, with the history of each one's episode.

    Its methods take a mask, [slot], and leave zeros in the rows of the other slots.
    """

    def __init__(self, env: HostEnv, size: int) -> None:
        self._env, self.size = env, size
        simulators, _ = simulators_of(env)
        self._resident = Resident(env, functools.partial(_Replayer, simulators))
        self._shares = np.array_split(np.arange(size), min(size, self._resident.workers))
        (actions,) = blank(env.action_space, size * env.max_steps)
        actions = actions.reshape(size, env.max_steps, *actions.shape[1:])
        self.history = History(np.full(size, -1, np.int32), np.zeros(size, np.int32), actions)

    def differs(self, history: History) -> np.ndarray:
        pairs = zip(self.history, history, strict=True)
        return np.any([(a != b).reshape(self.size, -1).any(axis=1) for a, b in pairs], axis=0)

    def restore(self, mask: np.ndarray, history: History) -> Leaves:
        """Bring simulators to the end of `history`, and give their observations."""
        for ours, given in zip(self.history, history, strict=True):
            ours[mask] = given[mask]
        return self._replay(mask)

    def reset(self, mask: np.ndarray, seeds: np.ndarray) -> Leaves:
        seed, length, actions = self.history
        actions[mask, : length[mask].max(initial=0)] = 0
        seed[mask], length[mask] = seeds[mask], 0
        return self._replay(mask)

    def step(self, mask: np.ndarray, actions: np.ndarray) -> Stepped:
        stepped = Stepped(
            blank(self._env.observation_space, self.size),
            np.zeros(self.size),
            *np.zeros((2, self.size), bool),
        )
        for slots, (obs, *rest) in self._ask(mask, "step", lambda slots: actions[slots]):
            for whole, part in zip([*stepped.obs, *stepped[1:]], [*obs, *rest], strict=True):
                whole[slots] = part
        self.history.actions[mask, self.history.length[mask]] = actions[mask]
        self.history.length[mask] += 1
        return stepped

    def _replay(self, mask: np.ndarray) -> Leaves:
        obs = blank(self._env.observation_space, self.size)
        for slots, parts in self._ask(mask, "replay", self._history_of):
            for whole, part in zip(obs, parts, strict=True):
                whole[slots] = part
        return obs

    def _history_of(self, slots: np.ndarray) -> History:
        seed, length, actions = self.history
        return History(seed[slots], length[slots], actions[slots, : length[slots].max()])

    def _ask(
        self, mask: np.ndarray, method: str, argument: Callable[[np.ndarray], Any]
    ) -> list[tuple[np.ndarray, Any]]:
        def call(share: np.ndarray, is_new: bool) -> tuple[Any, ...]:
            slots = share[mask[share]]
            lost = share if method == "step" else share[~mask[share]]
            orders = [("replay", lost, self._history_of(lost))] if is_new and len(lost) else []
            return ([*orders, (method, slots, argument(slots))] if len(slots) else orders,)

        calls = [functools.partial(call, share) for share in self._shares]
        answers = zip(self._shares, self._resident.run(calls, pinned=True), strict=True)
        return [(share[mask[share]], answer) for share, answer in answers if mask[share].any()]


class _Replayer:
    """The worker's side of a `Fleet`."""

    def __init__(self, simulators: Callable[[], Simulators]) -> None:
        self._simulators = simulators()
        self.step, self.close = self._simulators.step, self._simulators.close

    def __call__(self, orders: list[tuple[str, np.ndarray, Any]]) -> Any:
        """The last order's result."""
        result = None
        for method, slots, argument in orders:
            result = getattr(self, method)(slots, argument)
        return result

    def replay(self, slots: np.ndarray, history: History) -> Leaves:
        obs = [np.array(x) for x in self._simulators.reset(slots, history.seed)]
        for time in range(history.length.max()):
            rows = np.flatnonzero(history.length > time)
            after = self._simulators.step(slots[rows], history.actions[rows, time])
            for whole, part in zip(obs, after.obs, strict=True):
                whole[rows] = part
            # Only a simulator that ignores its seed ends early. It must not be stepped past that.
            early = rows[(after.terminated | after.truncated) & (history.length[rows] > time + 1)]
            if len(early):
                self._simulators.reset(slots[early], history.seed[early])
        return obs
