"""Steps of MuJoCo Playground's tasks under random actions: the kernel, and MuJoCo's C stepper."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.harness import Comparison, Contender

TASKS = ("Go1JoystickFlatTerrain", "WalkerWalk", "HumanoidWalk", "G1JoystickFlatTerrain")
RANDOMIZED = ("Go1JoystickFlatTerrain",)
STEPS = 100


def play(env: Any, record: Callable[[Any], Any], key: Any, state: Any) -> Any:
    """What `record` makes of each transition. A robot that falls goes on being simulated."""
    import jax

    def step(state: Any, key: Any) -> Any:
        after = env.step(key, state, jax.random.uniform(key, env.action_space.shape, minval=-1))
        return after.state, record(after)

    return jax.lax.scan(step, state, jax.random.split(key, STEPS))[1]


def with_jaxes(task: str, count: int, **env_args: Any) -> Iterator[tuple[float, None]]:
    """The whole stock step: physics, observation and reward."""
    import jax

    import jaxes
    from jaxes.envs.lean import Lean

    env = Lean(jaxes.make_env(f"playground:{task}", **env_args))
    keys = jax.random.split(jax.random.key(0), count)

    def record(after: Any) -> Any:
        return after.reward + sum(x.sum() for x in jax.tree.leaves(after.obs))

    # The peer's resets are not timed either.
    states, _ = jax.jit(jax.vmap(env.reset))(keys)
    run = jaxes.fuse(functools.partial(play, env, record))
    while True:
        yield jax.block_until_ready(run(keys, states)).size, None


def with_mujoco(task: str, count: int) -> Iterator[tuple[float, None]]:
    """The physics alone, on every core, from the kernel's first states and with its controls."""
    import jax
    import numpy as np
    from mujoco.batch import Batch

    import jaxes

    env = jaxes.make_env(f"playground:{task}")

    keys = jax.random.split(jax.random.key(0), count)
    states, _ = jax.jit(jax.vmap(env.reset))(keys)
    script = functools.partial(play, env, lambda after: after.state.stock.data.ctrl)
    controls = np.asarray(jaxes.fuse(script)(keys, states))
    qpos, qvel = np.asarray(states.stock.data.qpos), np.asarray(states.stock.data.qvel)
    batch = Batch(env.stock.mj_model, nsim=count)
    while True:
        batch.reset()
        batch.qpos, batch.qvel = qpos, qvel
        for step in range(STEPS):
            batch.ctrl = controls[:, step]
            batch.step(nstep=env.stock.n_substeps)
        yield count * STEPS, None


def comparisons(on_cpu: bool) -> Iterator[Comparison]:
    count = 256 if on_cpu else 8192
    for task in TASKS:
        ours = functools.partial(with_jaxes, task, count)
        contenders = [Contender("jaxes", ours, is_peer=False)]
        if task in RANDOMIZED:
            randomized = functools.partial(ours, randomize=True)
            contenders.append(Contender("jaxes, randomised", randomized, is_peer=False))
        contenders.append(Contender("mujoco.batch", functools.partial(with_mujoco, task, count)))
        yield Comparison(f"robot/{task}", contenders)
