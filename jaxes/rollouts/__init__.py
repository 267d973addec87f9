"""The one place where a policy meets an environment, for training and for scoring."""

from jaxes.rollouts.api import Evaluation, Rollout, evaluate, rollout, typed_key, with_horizon
from jaxes.rollouts.choice import make_collector, make_evaluator, worker_errors
from jaxes.rollouts.engine import ENGINES, Engine, choose_engine, step_kernel
from jaxes.rollouts.episode import Episode
from jaxes.rollouts.evaluator import Evaluator

__all__ = [
    "ENGINES",
    "Engine",
    "Episode",
    "Evaluation",
    "Evaluator",
    "Rollout",
    "choose_engine",
    "evaluate",
    "make_collector",
    "make_evaluator",
    "rollout",
    "step_kernel",
    "typed_key",
    "with_horizon",
    "worker_errors",
]
