"""The `Evaluator` of an environment that is written in JAX."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.compiler import as_kernel
from jaxes.envs import Env
from jaxes.envs.lean import Lean
from jaxes.rollouts import memory
from jaxes.rollouts.engine import MOST_WEIGHTS_IN_A_KERNEL, choose_engine, device_kind, step_kernel
from jaxes.rollouts.episode import Player
from jaxes.rollouts.evaluator import Evaluator
from jaxes.rollouts.members import map_own

_COPIES_OF_A_STATE = 8  # a guess at what a step of physics holds at once under vmap


class JaxEvaluator(Evaluator):
    """`jax.vmap` of the episode loop, with as much of it in a kernel as the engine allows."""

    env: Env

    def __init__(self, env: Env, player: Player, with_stats: bool, chunk: int, engine: str) -> None:
        super().__init__(env, player, with_stats, chunk)
        self._episode = functools.partial(player.play, env.reset, env.step)

        def fuse_episode() -> None:
            # Batched as in use: whether weights are shared decides what the kernel can hold.
            kernel, keys = as_kernel(self._episode), jax.random.split(jax.random.key(0), 1)
            jax.eval_shape(self._on_grid(kernel), self._member, self._stats, keys, jnp.arange(1))
            self._episode = kernel

        def fuse_step() -> None:
            lean = Lean(env, any(tally.reads_metrics for tally in player.tallies.values()))
            self._episode = functools.partial(player.play, lean.reset, step_kernel(lean))

        kernels = {"whole episodes": fuse_episode, "environment steps": fuse_step}
        if self.policy.size > MOST_WEIGHTS_IN_A_KERNEL[device_kind()]:
            del kernels["whole episodes"]
        self.engine = choose_engine(engine, kernels)

    @functools.cached_property
    def _working_bytes(self) -> int:
        policy = self.policy

        def act(params: Any) -> Any:
            return policy.apply(params, None, policy.blank_observation(), policy.initial_carry())

        one = map_own(policy, lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), self._member)
        state = memory.tree_bytes(jax.eval_shape(self.env.reset, jax.random.key(0)))
        return sum(memory.temporary_bytes(act, one)) + _COPIES_OF_A_STATE * state
