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
        tuned=False,
    )


def with_jaxes(task: Task, env: Any = None) -> Steps:
    import jax

    algo = build(task, env)
    first, step = algo.init(jax.random.key(0)), jax.jit(algo.step)
    state = first
    while True:
        state, metrics = step(state._replace(stats=first.stats))
        yield metrics["env_steps"].item(), None


class Members:
    """The population of `with_jaxes`. When an episode ends, the next member takes its place."""

    def __init__(self, task: Task, places: int) -> None:
        import jax

        algo = build(task)
        drawn, _ = algo.strategy.ask(jax.random.key(1), algo.init(jax.random.key(0)).search)
        policy, params = algo.policy, algo.policy.members(drawn.weights(slice(None)))

        def act(member: Any, obs: Any) -> Any:
            own = jax.tree.map(lambda x: x[member % task.population], params)
            return policy.action(policy.apply(own, None, obs, ())[0])

        self._act, self._playing = jax.jit(jax.vmap(act)), np.arange(places)

    def act(self, obs: np.ndarray, ended: np.ndarray) -> np.ndarray:
        if ended.any():
            self._playing[ended] = self._playing.max() + 1 + np.arange(ended.sum())
        return np.asarray(self._act(self._playing, obs))


def with_gymnasium(task: Task, mode: str, size: int) -> Steps:
    import gymnasium

    options = {"autoreset_mode": "SameStep"} | ({"context": "spawn"} if mode == "async" else {})
    envs = gymnasium.make_vec(
        task.id, size, mode, options, max_episode_steps=task.max_steps, disable_env_checker=True
    )
    members, (obs, _), ended = Members(task, size), envs.reset(seed=0), np.zeros(size, bool)
    try:
        while True:
            for _ in range(STEPS_TIMED_TOGETHER):
                obs, _, terminated, truncated, _ = envs.step(members.act(obs, ended))
                ended = terminated | truncated
            yield size * STEPS_TIMED_TOGETHER, None
    finally:
        envs.close()


def with_envpool(task: Task, size: int) -> Steps:
    """Only stepping is timed. It replays the population's actions, since a step's cost varies."""
    import envpool

    options = {"num_threads": os.cpu_count(), "max_episode_steps": task.max_steps}
    first, *others = (
        envpool.make_gymnasium(task.id, num_envs=size, seed=0, **options) for _ in range(7)
    )
    members, (obs, _), ended = Members(task, size), first.reset(), np.zeros(size, bool)
    actions, live = [], 0
    for _ in range(STEPS_TIMED_TOGETHER):
        actions.append(members.act(obs, ended))
        obs, _, terminated, truncated, info = first.step(actions[-1])
        ended = terminated | truncated
        live += np.count_nonzero(info["elapsed_step"])  # the others were resets
    for envs in others:
        envs.reset()
    for envs in others:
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
            needs, peers = "envpool", {"envpool, no policy": (with_envpool, task, 256)}
        elif name == "atari":
            needs, peers = "ale_py", {"AtariVectorEnv, no policy": (with_ale, 16)}
        else:
            needs, peers = (
                "Box2D",
                {
                    "SyncVectorEnv": (with_gymnasium, task, "sync", 64),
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

    def __init__(self, make: Callable[..., Any], folder: str, *args: Any, **options: Any) -> None:
        simulators = make(*args, **options)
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
