"""Many episodes at once, on the engine that suits them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxes.compiler import as_kernel
from jaxes.envs import Env
from jaxes.envs.lean import Lean
from jaxes.policies import Policy, RunningStats
from jaxes.rollouts import memory
from jaxes.rollouts.engine import MOST_WEIGHTS_IN_A_KERNEL, choose_engine, step_kernel
from jaxes.rollouts.episode import Episode, play

_COPIES_OF_A_STATE = 8  # a guess at what a step of physics holds at once under vmap


class Recipe(NamedTuple):
    """Members that can be made where they play, so that their weights need not travel."""

    make: Callable[[Any, jax.Array], Any]  # of `source` and rows; it captures no traced value
    source: Any
    rows: jax.Array  # the members that are to play


class Evaluator:
    """`episode(params, stats, key)` plays one episode, and any nest of `jax.vmap` batches it."""

    def __init__(self, env: Env, policy: Policy, engine: str, with_stats: bool) -> None:
        self.env, self.policy = env, policy
        self.episode: Callable[..., Episode] = functools.partial(play, env, env.step, policy)
        self._member = jax.eval_shape(policy.alone, policy.param_shapes)
        self._stats = jax.eval_shape(policy.empty_stats) if with_stats else None

        def fuse_episode() -> None:
            # Batched as in use: whether weights are shared decides what the kernel can hold.
            kernel, keys = as_kernel(self.episode), jax.random.split(jax.random.key(0), 1)
            jax.eval_shape(self._batched(kernel), self._member, self._stats, keys)
            self.episode = kernel

        def fuse_step() -> None:
            lean = Lean(env)
            self.episode = functools.partial(play, lean, step_kernel(lean), policy)

        kernels = {"whole episodes": fuse_episode, "environment steps": fuse_step}
        device = "cpu" if jax.default_backend() == "cpu" else "gpu"
        if policy.size > MOST_WEIGHTS_IN_A_KERNEL[device]:
            del kernels["whole episodes"]
        self.engine = choose_engine(engine, kernels)

    def __call__(self, params: Any, stats: RunningStats | None, keys: jax.Array) -> Episode:
        """Each of `params` [member, ...] on each of `keys` [episode]: [member, episode, ...]."""

        def members(rows: memory.Rows) -> Any:
            return self._map_own(lambda x: x[rows], params)

        population = len(self._own(params)[0])
        return self.in_chunks(members, population, stats, keys)

    def in_chunks(
        self,
        members: Callable[[memory.Rows], Any],
        population: int,
        stats: RunningStats | None,
        keys: jax.Array,
        chunk: int = 0,
        recipe: Recipe | None = None,
    ) -> Episode:
        """As a call, but `members(rows)` makes only `chunk` at a time (0: as many as fit).

        `recipe` has a row for each of the same members, for playing them in other processes.
        """
        run = self._batched(self.episode)
        most = chunk or memory.rows_that_fit(self.member_bytes(len(keys)))
        return memory.map_chunks(lambda rows: run(members(rows), stats, keys), population, most)

    def returns(self, params: Any, stats: RunningStats | None, keys: jax.Array) -> jax.Array:
        """One policy's return on each of `keys`, [episode]."""
        # As a population of one, it runs on the kernel that training has compiled.
        return self(self.policy.alone(params), stats, keys).total_reward[0]

    def member_bytes(self, episodes: int) -> int:
        """Roughly what one member holds while it plays."""
        return 3 * memory.tree_bytes(self._own(self._member)) + episodes * self._episode_bytes

    @functools.cached_property
    def _episode_bytes(self) -> int:
        def act(params: Any) -> Any:
            blank = self.policy.blank_observation()
            return self.policy.apply(params, None, blank, self.policy.initial_carry())

        one = self._map_own(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), self._member)
        state = memory.tree_bytes(jax.eval_shape(self.env.reset, jax.random.key(0)))
        return sum(memory.temporary_bytes(act, one)) + _COPIES_OF_A_STATE * state

    def _batched(self, episode: Callable[..., Episode]) -> Callable[..., Episode]:
        return jax.vmap(jax.vmap(episode, (None, None, 0)), (self.policy.member_axes, None, None))

    def _map_own(self, f: Callable[[Any], Any], params: Any) -> Any:
        """Apply `f` to the arrays that have a member axis."""
        return jax.tree.map(
            lambda axis, part: part if axis is None else jax.tree.map(f, part),
            self.policy.member_axes,
            params,
            is_leaf=lambda axis: axis is None,
        )

    def _own(self, params: Any) -> list[Any]:
        own: list[Any] = []
        self._map_own(own.append, params)
        return own
