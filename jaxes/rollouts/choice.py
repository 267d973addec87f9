"""Rollouts on simulators outside JAX, which a jitted step reaches through callbacks."""

from collections.abc import Callable

from jaxes.envs import Env
from jaxes.host import HostEnv
from jaxes.host.callbacks import worker_errors
from jaxes.policies import Policy
from jaxes.rollouts.evaluator import Evaluator
from jaxes.rollouts.stream import Actor, Collector

__all__ = ["make_collector", "make_evaluator", "worker_errors"]


def make_evaluator(env: Env, policy: Policy, engine: str, with_stats: bool) -> Evaluator:
    if not isinstance(env, HostEnv):
        return Evaluator(env, policy, engine, with_stats)
    from jaxes.host.evaluator import HostEvaluator

    return HostEvaluator(env, policy, engine, with_stats)


def make_collector(
    env: Env, engine: str, small_actor: Callable[[], Actor] | None = None, steps: int = 1
) -> Collector:
    if not isinstance(env, HostEnv):
        return Collector(env, engine, small_actor, steps)
    from jaxes.host.collector import HostCollector

    return HostCollector(env, engine)
