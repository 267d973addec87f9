"""Many episodes at once, on the engine that suits them."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxes.compiler import as_kernel
from jaxes.envs import Env
from jaxes.policies import Policy, RunningStats
from jaxes.rollouts.engine import choose_engine, step_kernel
from jaxes.rollouts.episode import Episode, play

# A GPU thread reads its own weights on every step. Past this many, XLA's batched products win.
_MOST_WEIGHTS_IN_A_GPU_THREAD = 1024


class Evaluator:
    """`episode(params, stats, key)` plays one episode, and any nest of `jax.vmap` batches it."""

    def __init__(self, env: Env, policy: Policy, engine: str, with_stats: bool) -> None:
        self.env, self.policy = env, policy
        self.episode: Callable[..., Episode] = functools.partial(play, env, env.step, policy)

        def fuse_episode() -> None:
            kernel = as_kernel(self.episode)
            stats = policy.empty_stats() if with_stats else None
            jax.eval_shape(kernel, policy.param_shapes, stats, jax.random.key(0))
            self.episode = kernel

        def fuse_step() -> None:
            self.episode = functools.partial(play, env, step_kernel(env), policy)

        kernels = {"whole episodes": fuse_episode, "environment steps": fuse_step}
        if jax.default_backend() != "cpu" and policy.size > _MOST_WEIGHTS_IN_A_GPU_THREAD:
            del kernels["whole episodes"]
        self.engine = choose_engine(engine, kernels)

    def __call__(self, params: Any, stats: RunningStats | None, keys: jax.Array) -> Episode:
        """Each of `params` [member, ...] on each of `keys` [episode]: [member, episode, ...]."""
        episodes = jax.vmap(self.episode, (None, None, 0))
        return jax.vmap(episodes, (0, None, None))(params, stats, keys)

    def returns(self, params: Any, stats: RunningStats | None, keys: jax.Array) -> jax.Array:
        """One policy's return on each of `keys`, [episode]."""
        # As a population of one, it runs on the kernel that training has compiled.
        alone = jax.tree.map(lambda x: x[None], params)
        return self(alone, stats, keys).total_reward[0]
