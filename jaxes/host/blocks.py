"""Whole episodes inside a worker: a block of simulators, and one call of the policy a step."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxes.host.env import Leaves, Simulators

SLOT, MEMBER, REWARD, OVER = range(4)  # the columns of a program's `table`
_CACHE_LINE = 64


class Program(NamedTuple):
    """An exported step of a block. A worker needs neither the user's module nor flax to run it.

    It maps (accounts, weights, table, ids, old obs, obs) to (accounts, actions, ended). `table`
    and the last two results have a row for each simulator that is still playing, and `table` ends
    with a slot of -1. The rest are [slot, ...]. A slot whose episode has ended begins a new one.
    """

    exported: bytes
    accounts: Leaves  # before the first block
    reported: int  # so many of the accounts are the episode's results
    x64: bool


class Block(NamedTuple):
    """Work for one worker. Each row is a member that plays its seeds in turn on one simulator."""

    arrays: Leaves  # the members' weights, or what `maker` makes them from
    maker: bytes | None
    numbers: np.ndarray  # [member]: their places in the population
    members: np.ndarray  # [row]
    seeds: np.ndarray  # [row, turn]
    first_slot: int | None  # of the kept simulators to use; None for new ones


class BlockPlayer:
    """The worker's side of a `WorkerEvaluator`."""

    def __init__(self, simulators: Callable[[], Simulators], program: Program) -> None:
        self._new_simulators, self._simulators, self._program = simulators, simulators(), program
        with jax.enable_x64(program.x64):
            exported = jax.export.deserialize(bytearray(program.exported))
            shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in exported.in_avals]
            arguments, _ = exported.in_tree.unflatten(shapes)
            self._step = jax.jit(exported.call, donate_argnums=0).lower(*arguments).compile()
            self._accounts = [jax.numpy.array(x) for x in program.accounts]
        _, self._weights, *buffers = arguments
        self._table, self._ids, *self._observed = jax.tree.map(_aligned, buffers)

    def __call__(self, block: Block) -> Leaves:
        """The results and last observations of its episodes, [row, turn, ...]."""
        with jax.enable_x64(self._program.x64), np.errstate(over="ignore"):
            if block.maker is not None:
                numbers = np.resize(block.numbers, len(self._ids)).astype(np.int32)
                weights = _compiled(block.maker)(*block.arrays, numbers)
            else:
                pairs = zip(block.arrays, self._weights, strict=True)
                weights = jax.device_put([_padded(x, like.shape) for x, like in pairs])
            simulators = self._new_simulators() if block.first_slot is None else self._simulators
            turns = [self._play(simulators, weights, block, seeds) for seeds in block.seeds.T]
        if block.first_slot is None:
            simulators.close()
        return [np.stack(parts, axis=1) for parts in zip(*turns, strict=True)]

    def close(self) -> None:
        self._simulators.close()

    def _play(
        self, simulators: Simulators, weights: Leaves, block: Block, seeds: np.ndarray
    ) -> Leaves:
        table, (old, new), count = self._table, self._observed, len(seeds)
        slots, first = np.arange(count), block.first_slot or 0
        self._ids[:count] = np.stack([seeds, block.numbers[block.members]], axis=1)
        table[:count, SLOT], table[:count, MEMBER], table[count, SLOT] = slots, block.members, -1
        obs = simulators.reset(first + slots, seeds)
        last_obs = [np.zeros_like(x[:count]) for x in new]
        while True:
            old, new = new, old
            for buffer, part in zip(new, obs, strict=True):
                buffer[slots] = part
            stepped = self._step(self._accounts, weights, table, self._ids, old, new)
            self._accounts, actions, ended = stepped
            actions, ended = np.asarray(actions)[:count], np.asarray(ended)[:count]
            if ended.any():
                for kept, part in zip(last_obs, obs, strict=True):
                    kept[slots[ended]] = part[ended]
                slots, actions, rows = slots[~ended], actions[~ended], table[:count][~ended]
                if not (count := len(slots)):
                    results = self._accounts[: self._program.reported]
                    return [np.array(x)[: len(seeds)] for x in results] + last_obs
                table[:count], table[count, SLOT] = rows, -1
            obs, reward, terminated, truncated = simulators.step(first + slots, actions)
            table[:count, REWARD], table[:count, OVER] = reward, terminated | truncated


@functools.lru_cache(maxsize=4)
def _compiled(exported: bytes) -> Any:
    return jax.jit(jax.export.deserialize(bytearray(exported)).call)


def _aligned(like: jax.ShapeDtypeStruct) -> np.ndarray:
    """Zeros that start on a cache line, since XLA copies any other argument."""
    size = like.size * like.dtype.itemsize
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(like.dtype).reshape(like.shape)


def _padded(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if x.shape == shape:
        return x
    padded = np.zeros(shape, x.dtype)
    padded[: len(x)] = x
    return padded
