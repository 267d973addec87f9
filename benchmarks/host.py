"""ES on host simulators, beside gymnasium's vector environments, envpool and ale-py.

`python -m benchmarks.host` prints the share of the CPU that goes to anything but the simulator.
"""

import dataclasses
import functools
import importlib.util
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import Comparison, Contender

STEPS_TIMED_TOGETHER = 300
Steps = Iterator[tuple[float, None]]


class Task(NamedTuple):
    env: str
    population: int
    max_steps: int
    network: str = "MLP"
    shape: tuple[tuple[str, Any], ...] = (("hidden", (16,)),)
    normalize_obs: bool = True

    @property
    def id(self) -> str:
        return self.env.partition(":")[2]


_SMALL_CONV = (("channels", (4,)), ("kernels", (6,)), ("strides", (6,)), ("hidden", ()))
TASKS = {
    "bipedal-walker": Task("gym:BipedalWalker-v3", 64, 300),
    "lunar-lander": Task("gym:LunarLander-v3", 512, 1000),
    "envpool-bipedal-walker": Task("envpool:BipedalWalker-v3", 256, 300),
    "envpool-lunar-lander": Task("envpool:LunarLander-v3", 1024, 1000),
    "atari": Task("gym:ALE/SpaceInvaders-v5", 16, 1000, "Conv", _SMALL_CONV, False),
}


def build(task: Task, env: Any = None) -> Any:
    import jaxes

    # The search barely moves, so that every contender's episodes are those of a new population.
    return jaxes.es(
        env or task.env,
        getattr(jaxes, task.network)(**dict(task.shape)),
        population=task.population,
        max_steps=task.max_steps,
        normalize_obs=task.normalize_obs,
        learning_rate=1e-9,
    )


def with_jaxes(task: Task, env: Any = None) -> Steps:
    import jax

    algo = build(task, env)
    first, step = algo.init(jax.random.key(0)), jax.jit(algo.step)
    state = first
    while True:
        state, metrics = step(state._replace(stats=first.stats))
        yield metrics["env_steps"].item(), None


def population(task: Task, size: int) -> Callable[[np.ndarray], np.ndarray]:
    """Members as `with_jaxes` draws them, as one jitted call from observations to actions."""
    import jax

    algo = build(task._replace(population=size))
    members, _ = algo.strategy.ask(jax.random.key(1), algo.init(jax.random.key(0)).search)
    policy, params = algo.policy, algo.policy.members(members.weights(slice(None)))
    act = jax.jit(jax.vmap(lambda own, obs: policy.action(policy.apply(own, None, obs, ())[0])))
    return lambda obs: np.asarray(act(params, obs))


def with_gymnasium(task: Task, mode: str, size: int) -> Steps:
    import gymnasium

    options = {"autoreset_mode": "SameStep"} | ({"context": "spawn"} if mode == "async" else {})
    envs = gymnasium.make_vec(
        task.id, size, mode, options, max_episode_steps=task.max_steps, disable_env_checker=True
    )
    act, (obs, _) = population(task, size), envs.reset(seed=0)
    try:
        while True:
            for _ in range(STEPS_TIMED_TOGETHER):
                obs = envs.step(act(obs))[0]
            yield size * STEPS_TIMED_TOGETHER, None
    finally:
        envs.close()


def with_envpool(task: Task, size: int) -> Steps:
    """No policy is timed: it replays the population's actions, since a step's cost varies."""
    import envpool

    def started() -> tuple[Any, np.ndarray]:
        options = {"num_threads": os.cpu_count(), "max_episode_steps": task.max_steps}
        envs = envpool.make_gymnasium(task.id, num_envs=size, seed=0, **options)
        return envs, envs.reset()[0]

    act, (envs, obs), actions, live = population(task, size), started(), [], 0
    for _ in range(STEPS_TIMED_TOGETHER):
        actions.append(act(obs))
        obs, *_, info = envs.step(actions[-1])
        live += np.count_nonzero(info["elapsed_step"])  # the others were resets
    while True:
        envs, _ = started()
        for action in actions:
            envs.step(action)
        yield live, None


def with_ale(size: int) -> Steps:
    """The same game and preprocessing, with random actions and no policy."""
    from ale_py import AtariVectorEnv

    envs = AtariVectorEnv(
        "space_invaders",
        size,
        num_threads=os.cpu_count(),
        repeat_action_probability=0.25,
        noop_max=0,
        use_fire_reset=False,
        reward_clipping=False,
        autoreset_mode="SameStep",
    )
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(6, size=(STEPS_TIMED_TOGETHER, size))
    while True:
        for action in actions:
            envs.step(action)
        yield actions.size, None


def comparisons(on_cpu: bool) -> list[Comparison]:
    """Those whose simulators are installed."""
    found = []
    for name, task in TASKS.items():
        if task.env.startswith("envpool:"):
            needs, peers = "envpool", {"envpool, no policy": (with_envpool, task, 128)}
        elif name == "atari":
            needs, peers = "ale_py", {"AtariVectorEnv, no policy": (with_ale, 16)}
        else:
            needs, peers = (
                "Box2D",
                {
                    "SyncVectorEnv": (with_gymnasium, task, "sync", 32),
                    "AsyncVectorEnv": (with_gymnasium, task, "async", 8 * (os.cpu_count() or 1)),
                },
            )
        contenders = [Contender("jaxes", functools.partial(with_jaxes, task), is_peer=False)]
        contenders += [Contender(label, functools.partial(*run)) for label, run in peers.items()]
        if importlib.util.find_spec(needs):
            found.append(Comparison(f"host/{name}", contenders))
    return found


class Timed:
    """Simulators that add the CPU time of their steps and resets to a file in `folder`."""

    def __init__(self, make: Callable[..., Any], folder: str, *arguments: Any) -> None:
        simulators = make(*arguments)
        self._seconds = np.memmap(f"{folder}/{os.getpid()}", float, "w+", shape=1).view(np.ndarray)
        self.step = functools.partial(self._timed, simulators.step)
        self.reset = functools.partial(self._timed, simulators.reset)
        self.close = simulators.close

    def _timed(self, method: Callable[..., Any], *arguments: Any) -> Any:
        started = time.process_time()
        result = method(*arguments)
        self._seconds[0] += time.process_time() - started
        return result


def overhead(task: Task, generations: int = 2) -> float:
    """The share of all processes' CPU time that is spent outside the simulators."""
    import psutil

    import jaxes

    def seconds(folder: str) -> np.ndarray:
        everyone = [psutil.Process(), *psutil.Process().children()]
        inside = sum(np.fromfile(file)[0] for file in Path(folder).iterdir())
        return np.array([inside, sum(sum(process.cpu_times()[:2]) for process in everyone)])

    with tempfile.TemporaryDirectory() as folder:
        env = jaxes.make_env(task.env)
        env = dataclasses.replace(env, simulators=functools.partial(Timed, env.simulators, folder))
        run = with_jaxes(task, env)
        next(run)
        before = seconds(folder)
        for _ in range(generations):
            next(run)
        inside, total = seconds(folder) - before
    return 1 - inside / total


if __name__ == "__main__":
    for label, chosen in TASKS.items():
        print(f"{label:24}{overhead(chosen):.0%} of the CPU is outside the simulator", flush=True)
