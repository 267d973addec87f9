"""The choice between JAX and worker processes. No algorithm tells them apart."""

from collections.abc import Callable, Mapping
from typing import Any

import jax

from jaxes.envs.protocol import BaseEnv, Env
from jaxes.policies import Policy
from jaxes.rollouts.episode import Player
from jaxes.rollouts.evaluator import Evaluator
from jaxes.rollouts.jax_collector import JaxCollector
from jaxes.rollouts.jax_evaluator import JaxEvaluator
from jaxes.rollouts.stream import Actor, Collector
from jaxes.rollouts.tallies import Tally
from jaxes.sharding.devices import Devices


def make_evaluator(
    env: BaseEnv,
    policy: Policy,
    engine: str,
    with_stats: bool,
    tallies: Mapping[str, Tally] | None = None,
    chunk: int = 0,
) -> Evaluator:
    player = Player(policy, env.max_steps, tallies or {})
    if isinstance(env, Env):
        return JaxEvaluator(env, player, with_stats, chunk, engine)
    from jaxes.host.evaluator import host_evaluator

    return host_evaluator(env, player, with_stats, chunk, engine)  # type: ignore[arg-type]


def make_collector(
    env: BaseEnv, engine: str, small_actor: Callable[[], Actor] | None = None, steps: int = 1
) -> Collector:
    if isinstance(env, Env):
        return JaxCollector(env, engine, small_actor, steps)
    from jaxes.host.collector import HostCollector

    return HostCollector(env, engine)  # type: ignore[arg-type]


def choose_devices(env: BaseEnv, mesh: jax.sharding.Mesh | None, axis_name: Any) -> Devices:
    """The devices that divide the play. A process's workers serve only one."""
    return Devices.choose(mesh, axis_name, one_per_process=not isinstance(env, Env))
