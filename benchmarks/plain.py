"""The plain CPU baseline: OpenAI-ES with gymnasium, a numpy policy and a process pool."""

import functools
import itertools
import multiprocessing
from collections.abc import Iterator
from typing import Any

import numpy as np

# gymnasium's Ant runs on MuJoCo: the same task and sizes, but other physics than brax's.
COUNTERPARTS: dict[str, tuple[str, dict[str, Any]]] = {
    "gymnax:CartPole-v1": ("CartPole-v1", {}),
    "brax:ant": (
        "Ant-v5",
        {"terminate_when_unhealthy": False, "include_cfrc_ext_in_observation": False},
    ),
}


@functools.cache
def simulator(name: str) -> Any:
    import gymnasium

    gym_name, args = COUNTERPARTS[name]
    env = gymnasium.make(gym_name, **args).unwrapped  # the wrappers only check and count
    env.theta_threshold_radians = env.x_threshold = np.inf  # CartPole never falls
    return env


def layer_shapes(name: str, hidden: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each layer's last row is its bias."""
    env = simulator(name)
    outputs = env.action_space.shape[0] if env.action_space.shape else env.action_space.n
    widths = [env.observation_space.shape[0], *hidden, outputs]
    return [(inputs + 1, width) for inputs, width in itertools.pairwise(widths)]


def play(name: str, steps: int, seed: int, layers: list[np.ndarray]) -> tuple[float, int]:
    env, total, length, ended = simulator(name), 0.0, 0, False
    parts = [(layer[:-1], layer[-1]) for layer in layers]
    x, _ = env.reset(seed=seed)
    while length < steps and not ended:
        for weights, bias in parts:
            x = np.tanh(x @ weights + bias)
        x, reward, ended, _, _ = env.step(x if env.action_space.shape else int(x.argmax()))
        total, length = total + reward, length + 1
    return total, length


def openai_es(
    name: str, hidden: tuple[int, ...], population: int, steps: int
) -> Iterator[tuple[int, float]]:
    rng, shapes = np.random.default_rng(0), layer_shapes(name, hidden)
    mean = [rng.normal(0, shape[0] ** -0.5, shape) for shape in shapes]
    with multiprocessing.get_context("spawn").Pool() as pool:
        for generation in itertools.count():
            halves = [rng.normal(size=(population // 2, *shape)) for shape in shapes]
            noise = [np.concatenate([half, -half]) for half in halves]
            members = zip(*(m + 0.05 * n for m, n in zip(mean, noise, strict=True)), strict=True)
            returns, lengths = np.transpose(
                pool.map(functools.partial(play, name, steps, generation), members)
            )
            ranks = returns.argsort().argsort() / (population - 1) - 0.5
            mean = [
                m + 0.2 * np.tensordot(ranks, n, 1) / population
                for m, n in zip(mean, noise, strict=True)
            ]
            yield lengths.sum(), returns.mean()
