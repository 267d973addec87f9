"""Rollouts on simulators outside JAX, which a jitted step reaches through callbacks."""

from jaxes.envs import Env
from jaxes.envs.host import HostEnv
from jaxes.policies import Policy
from jaxes.rollouts.evaluator import Evaluator
from jaxes.rollouts.host.callbacks import worker_errors
from jaxes.rollouts.stream import Collector

__all__ = ["make_collector", "make_evaluator", "worker_errors"]


def make_evaluator(env: Env, policy: Policy, engine: str, with_stats: bool) -> Evaluator:
    if not isinstance(env, HostEnv):
        return Evaluator(env, policy, engine, with_stats)
    from jaxes.rollouts.host.evaluator import HostEvaluator

    return HostEvaluator(env, policy, engine, with_stats)


def make_collector(env: Env, engine: str) -> Collector:
    if not isinstance(env, HostEnv):
        return Collector(env, engine)
    from jaxes.rollouts.host.stream import HostCollector

    return HostCollector(env, engine)
