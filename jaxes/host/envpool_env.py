"""envpool's simulators, which are written in C++."""

import contextlib
import functools
import importlib.util
import time
from typing import Any

import gymnasium
import numpy as np

from jaxes.envs.arguments import check_arguments
from jaxes.errors import JaxesError
from jaxes.host import spaces
from jaxes.host.env import (
    POOL_ARGUMENTS,
    STEPS_WITHOUT_A_LIMIT,
    HostEnv,
    Leaves,
    Stepped,
    missing_extra,
    next_seed,
    one_line,
    recorded,
)
from jaxes.host.worker import beat

if importlib.util.find_spec("envpool") is None:
    raise missing_extra("an envpool: name", "envpool")

import envpool

_SET_BY_THE_POOL = {"num_envs", "batch_size", "num_threads", "max_num_players", "seed", "env_seed"}
_EPISODES_AHEAD = 12
_CHEAP_SECONDS = 1e-3  # to make one simulator


def names() -> list[str]:
    return list(envpool.list_all_envs())


def from_name(name: str, args: dict[str, Any]) -> HostEnv:
    own = {key: value for key, value in args.items() if key not in POOL_ARGUMENTS}
    defaults = own
    with contextlib.suppress(JaxesError):  # a few have no spec without their arguments
        defaults = _spec(name).config._asdict()
    settable = {key: value for key, value in defaults.items() if key not in _SET_BY_THE_POOL}
    check_arguments(name, args, settable | POOL_ARGUMENTS)
    spec = _spec(name, **own)
    if spec.config.max_num_players > 1:
        raise JaxesError(f"{name} has several players; choose an environment with one")
    seen, limit = spec.gymnasium_observation_space, spec.config.max_episode_steps
    if _has_channels_first(seen):
        seen = gymnasium.spaces.Box(
            np.moveaxis(seen.low, 0, -1), np.moveaxis(seen.high, 0, -1), dtype=seen.dtype
        )
    return HostEnv(
        family="envpool",
        name=f"envpool:{name}",
        args=recorded(args),
        observation_space=spaces.observation_space(seen),
        action_space=spaces.action_space(spec.gymnasium_action_space),
        max_steps=limit if 0 < limit < 2**31 - 1 else STEPS_WITHOUT_A_LIMIT,
        simulators=functools.partial(EnvpoolSimulators, name, own),
        least_block=32,
        seconds_per_step=0.02,
        workers=args.get("workers"),
    )


def _spec(name: str, /, **args: Any) -> Any:
    try:
        return envpool.make_spec(name, **args)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise JaxesError(f"cannot make {name}: {one_line(error)[:200]}") from error


class EnvpoolSimulators:
    """Slots in envpool's pools.

    A simulator is seeded only when its pool is made, and each pool in use costs a call on every
    step. So slots that follow `next_seed` get one pool for several episodes of them all.
    """

    def __init__(self, name: str, args: dict[str, Any], max_steps: int, **options: Any) -> None:
        self._name, self._args = name, args | options | {"max_episode_steps": max_steps}
        self._pools: dict[int, Any] = {}  # numbered from 1, in the order of their making
        self._places = np.zeros((0, 2), np.int32)  # [slot]: its pool, and its index there
        self._seeds = np.zeros(0, np.int32)  # [slot]
        # Indices in the newest pool, by slot and seed.
        self._unused: dict[tuple[int, int], int] = {}
        self._made = self._ahead = 0

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Leaves:
        missing = max(0, slots.max() + 1 - len(self._places))
        self._places = np.pad(self._places, ((0, missing), (0, 0)))
        self._seeds = np.pad(self._seeds, (0, missing))
        wanted = list(zip(slots.tolist(), seeds.tolist(), strict=True))
        follows = (next_seed(self._seeds[slots]) == seeds).all()
        self._seeds[slots] = seeds
        if not all(episode in self._unused for episode in wanted):
            self._make_pool(wanted + self._episodes_ahead() * bool(follows))
        indices = np.array([self._unused.pop(episode) for episode in wanted], np.int32)
        self._places[slots, 0], self._places[slots, 1] = self._made, indices
        self._pools = {n: self._pools[n] for n in set(self._places[:, 0].tolist()) - {0}}
        beat()
        return self._leaves(self._pools[self._made].reset(indices)[0], self._space)

    def _episodes_ahead(self) -> list[tuple[int, int]]:
        (slots,), episodes = self._places[:, 0].nonzero(), list[tuple[int, int]]()
        seeds = self._seeds[slots]
        for _ in range(self._ahead):
            seeds = next_seed(seeds)
            episodes += zip(slots.tolist(), seeds.tolist(), strict=True)
        return episodes

    def _make_pool(self, episodes: list[tuple[int, int]]) -> None:
        started, seeds = time.perf_counter(), [seed for _, seed in episodes]
        pool = envpool.make_gymnasium(
            self._name, num_envs=len(seeds), num_threads=1, seed=seeds, **self._args
        )
        # Some of those made ahead are never played, so a costly one, such as Atari's, is not.
        is_cheap = time.perf_counter() - started < _CHEAP_SECONDS * len(seeds)
        self._ahead = max(self._ahead, _EPISODES_AHEAD * is_cheap)
        self._space, self._action_space = pool.observation_space, pool.action_space
        self._channels_first = _has_channels_first(self._space)
        self._made += 1
        self._pools[self._made] = pool
        self._unused = {episode: index for index, episode in enumerate(episodes)}

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Stepped:
        beat()
        numbers, indices = self._places[slots].T
        if (numbers == numbers[0]).all():
            return self._step(numbers[0], indices, actions)
        groups = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
        parts = [self._step(numbers[rows[0]], indices[rows], actions[rows]) for rows in groups]
        order = np.concatenate(groups).argsort()
        obs, *rest = zip(*parts, strict=True)
        return Stepped(
            [np.concatenate(leaf)[order] for leaf in zip(*obs, strict=True)],
            *(np.concatenate(column)[order] for column in rest),
        )

    def render(self, slot: int) -> Any:
        number, index = self._places[slot].tolist()
        return self._pools[number].render(int(index))[0]

    def close(self) -> None:
        self._pools.clear()

    def _step(self, number: int, indices: np.ndarray, actions: np.ndarray) -> Stepped:
        if isinstance(self._action_space, gymnasium.spaces.Discrete):
            actions = actions + self._action_space.start
        obs, reward, terminated, truncated, _ = self._pools[number].step(actions, indices)
        return Stepped(self._leaves(obs, self._space), reward, terminated, truncated)

    def _leaves(self, obs: Any, space: Any) -> Leaves:
        if isinstance(obs, dict):
            return [x for key in sorted(space.spaces) for x in self._leaves(obs[key], space[key])]
        return [np.moveaxis(obs, 1, -1) if self._channels_first else obs]


def _has_channels_first(space: Any) -> bool:
    is_box = isinstance(space, gymnasium.spaces.Box)
    return is_box and len(space.shape) == 3 and space.shape[0] < space.shape[2]
