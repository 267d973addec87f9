"""The default engine beside the other choices, with the command's settings for each environment."""

import functools
from collections.abc import Iterator
from typing import Any

from benchmarks.es import HEALTHY
from benchmarks.harness import Comparison, Contender
from jaxes.temporary import replaced

GYMNAX = [
    "Acrobot-v1", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1",
    "Asterix-MinAtar", "Breakout-MinAtar", "Freeway-MinAtar", "Seaquest-MinAtar",
    "SpaceInvaders-MinAtar", "Catch-bsuite", "DeepSea-bsuite", "DiscountingChain-bsuite",
    "MemoryChain-bsuite", "SimpleBandit-bsuite", "UmbrellaChain-bsuite", "BernoulliBandit-misc",
    "FourRooms-misc", "GaussianBandit-misc", "MetaMaze-misc", "PointRobot-misc", "Pong-misc",
    "Reacher-misc", "Swimmer-misc", "FrozenLake-misc", "Snake-misc",
]  # fmt: skip
# Those that the `es/` comparisons leave out. Their episodes are cut short for vmap's sake.
BRAX = [
    ("inverted_pendulum", "spring"), ("inverted_double_pendulum", "spring"), ("pusher", "spring"),
    ("reacher", "spring"), ("swimmer", "generalized"), ("hopper", "mjx"),
]  # fmt: skip


def tuned(env: str, **flags: Any) -> Any:
    """The algorithm that `jaxes train` builds."""
    from jaxes.training.configure import with_tuned
    from jaxes.training.from_config import build_algorithm

    return build_algorithm(with_tuned({"env": env} | flags, env))


def first_iteration(env: str, **flags: Any) -> Iterator[tuple[float, None]]:
    yield from repeated(tuned(env, **flags))


def repeated(algo: Any) -> Iterator[tuple[float, None]]:
    """The first iteration again and again, so that all contenders play the same episodes."""
    import jax

    state, step = jax.jit(algo.init)(jax.random.key(0)), jax.jit(algo.step)
    while True:
        yield jax.block_until_ready(step(state))[1]["env_steps"].item(), None


def with_only_steps_fused(env: str, **flags: Any) -> Iterator[tuple[float, None]]:
    from jaxes.rollouts import engine

    own, shared = engine.MOST_WEIGHTS_IN_A_KERNEL, engine.MOST_SHARED_WEIGHTS_IN_A_KERNEL
    with replaced(own, cpu=0, gpu=0), replaced(shared, cpu=0, gpu=0):
        yield from first_iteration(env, **flags)


def comparisons(on_cpu: bool) -> Iterator[Comparison]:
    def beside_vmap(name: str, env: str, **flags: Any) -> Comparison:
        run = functools.partial(first_iteration, env, **flags)
        plain = functools.partial(run, engine="vmap")
        return Comparison(name, [Contender("auto", run, False), Contender("vmap", plain)])

    for algo, label in (("openai-es", "es"), ("ppo", "ppo")):
        for name in GYMNAX:
            yield beside_vmap(f"engine/{label}/{name}", f"gymnax:{name}", algo=algo)
    for name, backend in BRAX:
        flags = {"env_args": {"backend": backend}, "max_steps": 50}
        yield beside_vmap(f"engine/es/{name}-{backend}", f"brax:{name}", **flags)

    # What the kernel should hold: the policy too, or only the environment's step.
    ant = {"env_args": HEALTHY, "episodes": 1 if on_cpu else 16}
    for label, flags in (("es", ant), ("ppo", {"algo": "ppo"})):
        whole, steps = (
            functools.partial(run, "brax:ant", **flags)
            for run in (first_iteration, with_only_steps_fused)
        )
        contenders = [Contender("with the policy", whole, False), Contender("steps only", steps)]
        yield Comparison(f"kernel/{label}", contenders)
