"""Whole episodes inside a worker: a block of simulators, and one call of the policy a step."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxes.host.env import Leaves, Simulators

SLOT, MEMBER, REWARD, OVER = range(4)  # the columns of a program's `news`
_CACHE_LINE = 64


class Program(NamedTuple):
    """An exported `(accounts, weights, news, obs) -> (accounts, actions, ended)`.

    `accounts` are [slot, ...]. `news`, `obs` and the last two results have a row for each
    simulator that is still playing, and `news` ends with a slot of -1. A worker needs neither
    the user's module nor flax to run it.
    """

    exported: bytes
    accounts: Leaves  # at the start of a block
    x64: bool
    members: bytes | None = None  # it makes `weights` from a source and rows


class Members(NamedTuple):
    arrays: Leaves  # their weights or, with `rows`, what to make those from
    rows: np.ndarray | None = None


class BlockPlayer:
    def __init__(self, simulators: Callable[[], Simulators], program: Program) -> None:
        self._new_simulators, self._simulators, self._program = simulators, simulators(), program
        with jax.enable_x64(program.x64):
            exported = jax.export.deserialize(bytearray(program.exported))
            shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in exported.in_avals]
            arguments, _ = exported.in_tree.unflatten(shapes)
            self._step = jax.jit(exported.call, donate_argnums=0).lower(*arguments).compile()
        if program.members is not None:
            self._make = jax.jit(jax.export.deserialize(bytearray(program.members)).call)
        _, self._weights, news, obs = arguments
        self._news, *self._obs = map(_aligned, (news, *obs))

    def __call__(
        self, sent: Members, members: np.ndarray, seeds: np.ndarray, first_slot: int | None
    ) -> Leaves:
        """The accounts and last observations, [row, turn, ...], of `seeds`, [row, turn].

        Each row is one of `members`, which plays its seeds in turn on one simulator. Those are
        the ones from `first_slot` on, or if that is None, new ones.
        """
        with jax.enable_x64(self._program.x64), np.errstate(over="ignore"):
            if sent.rows is not None:
                weights = self._make(*sent.arrays, sent.rows)
            else:
                pairs = zip(sent.arrays, self._weights, strict=True)
                weights = jax.device_put([_padded(x, like.shape) for x, like in pairs])
            simulators = self._new_simulators() if first_slot is None else self._simulators
            turns = [self._play(simulators, first_slot or 0, weights, members, x) for x in seeds.T]
        if first_slot is None:
            simulators.close()
        return [np.stack(parts, axis=1) for parts in zip(*turns, strict=True)]

    def close(self) -> None:
        self._simulators.close()

    def _play(
        self,
        simulators: Simulators,
        first: int,
        weights: Leaves,
        members: np.ndarray,
        seeds: np.ndarray,
    ) -> Leaves:
        accounts = [jax.numpy.array(x) for x in self._program.accounts]
        news, count, slots = self._news, len(seeds), np.arange(len(seeds))
        obs = simulators.reset(first + slots, seeds)
        last_obs = [np.zeros_like(x[:count]) for x in self._obs]
        news[:], news[:count, SLOT], news[:count, MEMBER], news[count, SLOT] = 0, slots, members, -1
        while True:
            for buffer, part in zip(self._obs, obs, strict=True):
                buffer[:count] = part
            accounts, actions, ended = self._step(accounts, weights, news, self._obs)
            actions, ended = np.asarray(actions)[:count], np.asarray(ended)[:count]
            if ended.any():
                for kept, part in zip(last_obs, obs, strict=True):
                    kept[slots[ended]] = part[ended]
                slots, actions, rows = slots[~ended], actions[~ended], news[:count][~ended]
                if not (count := len(slots)):
                    return [np.array(x)[: len(seeds)] for x in accounts] + last_obs
                news[:count], news[count, SLOT] = rows, -1
            obs, news[:count, REWARD], terminated, truncated = simulators.step(
                first + slots, actions
            )
            news[:count, OVER] = terminated | truncated


def _aligned(like: jax.ShapeDtypeStruct) -> np.ndarray:
    """XLA copies an argument unless it starts on a cache line."""
    size = like.size * like.dtype.itemsize
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(like.dtype).reshape(like.shape)


def _padded(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if x.shape == shape:
        return x
    padded = np.zeros(shape, x.dtype)
    padded[: len(x)] = x
    return padded
