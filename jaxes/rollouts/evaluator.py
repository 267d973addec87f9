"""The interface for playing many episodes at once."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxes.envs.protocol import BaseEnv
from jaxes.policies import RunningStats
from jaxes.rollouts import memory
from jaxes.rollouts.engine import Engine
from jaxes.rollouts.episode import Episode, Player
from jaxes.rollouts.members import Members, own_arrays


class Evaluator:
    """Plays every member of a population on the same keys. `make_evaluator` chooses one."""

    engine: Engine
    _episode: Callable[..., Episode]  # of (params, stats, key, member), unbatched

    def __init__(self, env: BaseEnv, player: Player, with_stats: bool, chunk: int) -> None:
        """At most `chunk` members play at once; 0 means as many as fit in memory."""
        self.env, self.player, self.policy, self._chunk = env, player, player.policy, chunk
        self._member = jax.eval_shape(self.policy.alone, self.policy.param_shapes)
        self._stats = jax.eval_shape(self.policy.empty_stats) if with_stats else None

    def play(self, members: Members, stats: RunningStats | None, keys: jax.Array) -> Episode:
        """Each of `members` on each of `keys` [episode], as [member, episode, ...]. It is pure."""
        most = self._chunk or memory.rows_that_fit(self.member_bytes(len(keys)))
        return memory.map_chunks(
            lambda rows: self._play_chunk(members.some(rows), stats, keys),
            len(members.numbers()),
            most,
        )

    def play_alone(self, params: Any, stats: RunningStats | None, keys: jax.Array) -> Episode:
        """One policy on each of `keys`, as [episode, ...]."""
        # As a population of one, it runs on the kernel that training has compiled.
        alone = Members.of(self.policy, self.policy.alone(params))
        return jax.tree.map(lambda x: x[0], self.play(alone, stats, keys))

    def returns(self, params: Any, stats: RunningStats | None, keys: jax.Array) -> jax.Array:
        return self.play_alone(params, stats, keys).total_reward

    def member_bytes(self, episodes: int) -> int:
        """Roughly what one member holds while it plays."""
        held = memory.tree_bytes(own_arrays(self.policy, self._member))
        held += episodes * memory.tree_bytes(self.player.shapes())
        return 3 * held + episodes * self._working_bytes

    def _play_chunk(self, members: Members, stats: RunningStats | None, keys: jax.Array) -> Episode:
        """As `play`, for members that fit in memory together."""
        return self._on_grid(self._episode)(members.params(), stats, keys, members.numbers())

    @functools.cached_property
    def _working_bytes(self) -> int:
        """What a step of one episode needs beside its accounts."""
        return 0

    def _on_grid(self, episode: Callable[..., Episode]) -> Callable[..., Episode]:
        """`episode(params, stats, key, member)`, batched as [member, episode]."""
        each_key = jax.vmap(episode, (None, None, 0, None))
        return jax.vmap(each_key, (self.policy.member_axes, None, None, 0))
