"""The `Evaluator`s of a host environment."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs import Transition
from jaxes.host.block_program import block_program, member_program
from jaxes.host.blocks import Block, BlockPlayer, Program
from jaxes.host.callbacks import on_host, seeds_of
from jaxes.host.env import HostEnv, Leaves
from jaxes.host.pool import Resident, simulators_of
from jaxes.host.remote import Remote, host_engine
from jaxes.policies import RunningStats
from jaxes.rollouts import Episode, Evaluator, Members, memory
from jaxes.rollouts.episode import Player
from jaxes.rollouts.members import map_own, own_arrays

# A core is estimated to take as long over this many weights as a round trip to an accelerator.
MOST_WEIGHTS_IN_A_WORKER = {"cpu": float("inf"), "accelerator": 500_000}
_BLOCK_BYTES = 2**23
_BUILD_SECONDS = 0.5  # that a worker may spend on a block's simulators, if it keeps them


def host_evaluator(
    env: HostEnv, player: Player, with_stats: bool, chunk: int, engine: str
) -> Evaluator:
    """Whole episodes run in the workers, unless the policy is worth keeping on an accelerator."""
    device = "cpu" if jax.default_backend() == "cpu" else "accelerator"
    is_large = player.policy.size > MOST_WEIGHTS_IN_A_WORKER[device]
    if is_large and not simulators_of(env)[1].keeps_state:
        return RemoteEvaluator(env, player, with_stats, chunk, engine)
    return WorkerEvaluator(env, player, with_stats, chunk, engine)


class RemoteEvaluator(Evaluator):
    """The episode loop runs in this process, and each step is a call to the workers."""

    def __init__(
        self, env: HostEnv, player: Player, with_stats: bool, chunk: int, engine: str
    ) -> None:
        super().__init__(env, player, with_stats, chunk)
        self.engine, self._remote = host_engine(env, engine, "steps"), Remote(env)

    def _episode(self, params: Any, stats: Any, key: jax.Array, member: jax.Array) -> Episode:
        def reset(_: jax.Array) -> tuple[jax.Array, Any]:
            ticket, obs = self._remote.start(seeds_of(key[None]), after=(params, stats))
            return ticket, jax.tree.map(lambda x: x[0], obs)

        def step(_: jax.Array, ticket: jax.Array, action: jax.Array) -> Transition:
            ticket, after = self._remote.step(ticket, action[None])
            return jax.tree.map(lambda x: x[0], after)._replace(state=ticket)

        return self.player.play(reset, step, params, stats, key, member)


class WorkerEvaluator(Evaluator):
    """The workers play blocks of whole episodes, each with its own copy of the policy."""

    env: HostEnv

    def __init__(
        self, env: HostEnv, player: Player, with_stats: bool, chunk: int, engine: str
    ) -> None:
        super().__init__(env, player, with_stats, chunk)
        self.engine = host_engine(env, engine, "whole episodes")
        marked = (map_own(self.policy, lambda _: True, self._member), self._stats)
        self._is_own = [leaf is True for leaf in jax.tree.leaves(marked)]  # has a member axis
        each = memory.tree_bytes((own_arrays(self.policy, self._member), player.shapes()))
        self._slots = int(np.clip(_BLOCK_BYTES // each, 1, 4 * env.least_block))
        self._players: Resident | None = None  # made at the first play, which starts the workers

    def play(self, members: Members, stats: RunningStats | None, keys: jax.Array) -> Episode:
        if any(map(callable, jax.tree.leaves(members.make))):
            return super().play(members, stats, keys)
        # The workers can make these members, which saves sending their weights.
        make, stats = jax.tree.map(jnp.asarray, (members.make, stats))
        maker = member_program(make, stats, self._is_own, self._slots)
        return self._share_out(members, keys, jax.tree.leaves((make, stats)), maker)

    def _play_chunk(self, members: Members, stats: RunningStats | None, keys: jax.Array) -> Episode:
        return self._share_out(members, keys, jax.tree.leaves((members.params(), stats)), None)

    def _share_out(
        self, members: Members, keys: jax.Array, arrays: list[Any], maker: bytes | None
    ) -> Episode:
        """Send out blocks. `arrays` are the members' weights, or what `maker` makes them from."""
        grid, program = (len(members.numbers()), len(keys)), self._program
        one = self.player.shapes().so_far
        like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(grid + x.shape, x.dtype), one)
        shapes, tree = jax.tree.flatten((like._replace(last_obs=None), like.last_obs))

        def play(arrays: Leaves, numbers: np.ndarray, seeds: np.ndarray) -> Episode:
            if self._players is None:
                make = functools.partial(BlockPlayer, simulators_of(self.env)[0], program)
                self._players = Resident(self.env, make)
            keeps_state = simulators_of(self.env)[1].keeps_state

            def call(rows: np.ndarray, seeds: np.ndarray, is_new: bool) -> tuple[Block]:
                some, sent = slice(rows[0], rows[-1] + 1), arrays
                if maker is None:
                    sent = [
                        x[some] if own else x for x, own in zip(arrays, self._is_own, strict=True)
                    ]
                # An agent that plays alone is being scored, so it gets a new simulator.
                slot = 0 if not keeps_state else None if members.size == 1 else numbers[rows[0]]
                return (Block(sent, maker, numbers[some], rows - rows[0], seeds, slot),)

            work = self._divided(len(numbers), seeds, self._players.workers)
            results = self._players.run([functools.partial(call, *x) for x in work], keeps_state)
            leaves = [np.concatenate(parts) for parts in zip(*results, strict=True)]
            played, last_obs = tree.unflatten(
                x.reshape(wanted.shape) for x, wanted in zip(leaves, shapes, strict=True)
            )
            return played._replace(last_obs=last_obs)

        return on_host(play, like, arrays, members.numbers(), seeds_of(keys))

    def _divided(self, members: int, seeds: np.ndarray, workers: int) -> list[tuple[Any, Any]]:
        """Each block's members, [row], and seeds, [row, turn]."""
        (_, resets), most = simulators_of(self.env), self._slots
        if resets.keeps_state:  # each member has a simulator of its own, as in a plain loop
            size = min(most, -(-members // workers))
            parts = np.split(np.arange(members), range(size, members, size))
            return [(rows, np.tile(seeds, (len(rows), 1))) for rows in parts]
        if resets.reuse and resets.build_seconds * most > _BUILD_SECONDS:
            most = max(1, int(_BUILD_SECONDS / resets.build_seconds))
        rows, episodes = np.indices((members, len(seeds))).reshape(2, -1)
        cuts = blocks(len(rows), workers, self.env.least_block, most)
        return [(rows[cut], seeds[episodes[cut], None]) for cut in cuts]

    @functools.cached_property
    def _program(self) -> Program:
        weights = (self._member, self._stats)
        return block_program(self.env, self.player, weights, self._is_own, self._slots)


def blocks(total: int, workers: int, least: int, most: int) -> Iterator[slice]:
    """Cut episodes into blocks that shrink, so that the workers finish at about the same time."""
    least, done = min(least, -(-total // workers)), 0
    while done < total:
        even = total if workers == 1 else (total - done) // (2 * workers)
        size = min(max(even, least), most, total - done)
        yield slice(done, done + size)
        done += size
