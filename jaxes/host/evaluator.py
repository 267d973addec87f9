"""The `Evaluator` of a host environment."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.host import HostEnv
from jaxes.host.block_program import block_program, member_program
from jaxes.host.blocks import BlockPlayer, Members, Program
from jaxes.host.callbacks import on_host, seeds_of
from jaxes.host.env import Leaves
from jaxes.host.pool import Resident, simulators_of
from jaxes.host.remote import Remote, host_engine
from jaxes.policies import Policy, RunningStats
from jaxes.rollouts import memory
from jaxes.rollouts.episode import Episode, act, begin, settle
from jaxes.rollouts.evaluator import Evaluator, Recipe
from jaxes.sharding.devices import varying_like
from jaxes.trees import choose

# A core is estimated to take as long over this many weights as a round trip to an accelerator.
MOST_WEIGHTS_IN_A_WORKER = {"cpu": float("inf"), "accelerator": 500_000}
_BLOCK_BYTES = 2**23
_BUILD_SECONDS = 0.5  # that a worker may spend on a block's simulators, if it keeps them


class HostEvaluator(Evaluator):
    """Whole episodes run in the workers, unless the policy is worth keeping on an accelerator."""

    env: HostEnv

    def __init__(self, env: HostEnv, policy: Policy, engine: str, with_stats: bool) -> None:
        self.env, self.policy = env, policy
        self._member = jax.eval_shape(policy.alone, policy.param_shapes)
        self._stats = jax.eval_shape(policy.empty_stats) if with_stats else None
        with jax.core.eval_context():
            self._start = begin(policy, self._stats, policy.blank_observation())
            self._start = jax.tree.map(np.asarray, jax.tree.map(jnp.asarray, self._start))
        device = "cpu" if jax.default_backend() == "cpu" else "accelerator"
        if policy.size > MOST_WEIGHTS_IN_A_WORKER[device]:
            self._remote, self._play = Remote(env), self._play_here
            self.engine = host_engine(env, engine, "steps")
        else:
            self._play = self._play_in_workers
            self.engine = host_engine(env, engine, "whole episodes")

    def _batched(self, episode: Any = None) -> Callable[..., Episode]:
        return lambda params, stats, keys: self._play(params, stats, seeds_of(keys))

    def episode(self, params: Any, stats: RunningStats | None, key: jax.Array) -> Episode:  # type: ignore[override]
        played = self(self._map_own(lambda x: x[None], params), stats, key[None])
        return jax.tree.map(lambda x: x[0, 0], played)

    @functools.cached_property
    def _episode_bytes(self) -> int:
        return 3 * memory.tree_bytes(self._start)

    def in_chunks(
        self,
        members: Callable[[memory.Rows], Any],
        population: int,
        stats: RunningStats | None,
        keys: jax.Array,
        chunk: int = 0,
        recipe: Recipe | None = None,
    ) -> Episode:
        if recipe is None or self._play != self._play_in_workers:
            return super().in_chunks(members, population, stats, keys, chunk)
        given = jax.tree.map(jnp.asarray, (recipe.source, stats))
        if self._program.members is None:
            with _apart_from_the_caller():
                maker = member_program(self.policy, recipe.make, given, self._is_own, self._slots)
            # Later calls of either kind share these workers' simulators.
            self._program = self._program._replace(members=maker)
            vars(self).pop("_players", None)

        def of_members(members: slice, given: Leaves, rows: np.ndarray) -> Members:
            return Members(given, np.resize(rows[members], self._slots).astype(np.int32))

        inputs = (jax.tree.leaves(given), recipe.rows)
        return self._share_out(of_members, inputs, population, seeds_of(keys))

    def _play_in_workers(self, params: Any, stats: Any, seeds: jax.Array) -> Episode:
        def of_members(members: slice, *weights: np.ndarray) -> Members:
            pairs = zip(weights, self._is_own, strict=True)
            return Members([x[members] if own else x for x, own in pairs])

        weights, population = jax.tree.leaves((params, stats)), len(self._own(params)[0])
        return self._share_out(of_members, weights, population, seeds)

    def _share_out(
        self, of_members: Callable[..., Members], inputs: Any, population: int, seeds: jax.Array
    ) -> Episode:
        """`of_members(some, *inputs)` is what a worker needs to play those members."""
        grid, _ = (population, len(seeds)), self._program
        like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(grid + x.shape, x.dtype), self._start)
        shapes, tree = jax.tree.flatten((like._replace(last_obs=None), like.last_obs))

        def play(inputs: Any, seeds: np.ndarray) -> Episode:
            players, (_, resets) = self._players, simulators_of(self.env)
            if resets.keeps_state:  # each member has a simulator of its own, as in a plain loop
                members, turns = np.arange(population), np.tile(seeds, (population, 1))
                size = min(self._slots, -(-population // players.workers))
                cuts = [slice(start, start + size) for start in range(0, population, size)]
            else:
                members, episodes = np.indices(grid).reshape(2, -1)
                turns, most = seeds[episodes, None], self._slots
                if resets.reuse and resets.build_seconds * most > _BUILD_SECONDS:
                    most = max(1, int(_BUILD_SECONDS / resets.build_seconds))
                cuts = list(blocks(len(members), players.workers, self.env.least_block, most))

            def call(block: slice, is_new: bool) -> tuple[Any, ...]:
                first, last = members[block][[0, -1]]
                theirs = of_members(slice(first, last + 1), *inputs)
                # One agent alone is being scored, which must not depend on what came before.
                slot = 0 if not resets.keeps_state else None if population == 1 else block.start
                return theirs, members[block] - first, turns[block], slot

            calls = [functools.partial(call, block) for block in cuts]
            results = players.run(calls, pinned=resets.keeps_state)
            leaves = [np.concatenate(parts) for parts in zip(*results, strict=True)]
            played, last_obs = tree.unflatten(
                x.reshape(wanted.shape) for x, wanted in zip(leaves, shapes, strict=True)
            )
            return played._replace(last_obs=last_obs)

        return on_host(play, like, inputs, seeds)

    @functools.cached_property
    def _players(self) -> Resident:
        simulators, _ = simulators_of(self.env)
        return Resident(self.env, functools.partial(BlockPlayer, simulators, self._program))

    @functools.cached_property
    def _program(self) -> Program:
        weights = (self._member, self._stats)
        with _apart_from_the_caller():
            return block_program(
                self.env, self.policy, weights, self._is_own, self._start, self._slots
            )

    @functools.cached_property
    def _is_own(self) -> list[bool]:
        """For each leaf of (params, stats), whether it has a member axis."""
        marked = (self._map_own(lambda _: True, self._member), self._stats)
        return [leaf is True for leaf in jax.tree.leaves(marked)]

    @functools.cached_property
    def _slots(self) -> int:
        each = memory.tree_bytes((self._own(self._member), self._start))
        return int(np.clip(_BLOCK_BYTES // each, 1, 4 * self.env.least_block))

    def _play_here(self, params: Any, stats: Any, seeds: jax.Array) -> Episode:
        """All episodes in step with each other, with one batched call of the policy a step."""
        grid = (len(self._own(params)[0]), len(seeds))

        def on_grid(tree: Any) -> Any:
            return jax.tree.map(lambda x: x.reshape(grid + x.shape[1:]), tree)

        def each(f: Callable[..., Any]) -> Callable[..., Any]:
            return jax.vmap(jax.vmap(f))

        def member_acts(params: Any, so_far: Episode) -> tuple[jax.Array, Episode]:
            return jax.vmap(functools.partial(act, self.policy, params, stats))(so_far)

        def advance(now: tuple[Any, ...]) -> tuple[Any, ...]:
            ticket, so_far, ended = now
            actions, acted = jax.vmap(member_acts, (self.policy.member_axes, 0))(params, so_far)
            ticket, after = self._remote.step(
                ticket, ~ended.ravel(), jax.lax.collapse(actions, 0, 2)
            )
            news = on_grid((after.obs, after.reward, after.terminated | after.truncated))
            settled, over = each(functools.partial(settle, self.env))(acted, *news)
            return ticket, each(choose)(ended, so_far, settled), ended | over

        ticket, obs = self._remote.start(jnp.tile(seeds, grid[0]), after=(params, stats))
        start = each(functools.partial(begin, self.policy, stats))(on_grid(obs))
        begun = varying_like(ticket, (ticket, start, jnp.zeros(grid, bool)))
        return jax.lax.while_loop(lambda now: ~now[2].all(), advance, begun)[1]


@contextlib.contextmanager
def _apart_from_the_caller() -> Iterator[None]:
    """A worker's program belongs to no trace and no mesh."""
    no_mesh = jax.sharding.AbstractMesh((), ())
    with jax.core.eval_context(), jax.sharding.use_abstract_mesh(no_mesh):
        yield


def blocks(total: int, workers: int, least: int, most: int) -> Iterator[slice]:
    """Cut episodes into blocks that shrink, so that the workers finish at about the same time."""
    least, done = min(least, -(-total // workers)), 0
    while done < total:
        even = total if workers == 1 else (total - done) // (2 * workers)
        size = min(max(even, least), most, total - done)
        yield slice(done, done + size)
        done += size
