"""Evolution strategies and PPO in JAX, on environments compiled into one kernel."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxes.algorithms.es import es as es
    from jaxes.algorithms.es import search as search
    from jaxes.algorithms.ppo import ppo as ppo
    from jaxes.compiler import FuseError as FuseError
    from jaxes.compiler import fuse as fuse
    from jaxes.envs import Box as Box
    from jaxes.envs import Discrete as Discrete
    from jaxes.envs import Env as Env
    from jaxes.envs import MultiBinary as MultiBinary
    from jaxes.envs import MultiDiscrete as MultiDiscrete
    from jaxes.envs import Transition as Transition
    from jaxes.envs import check_env as check_env
    from jaxes.envs import make_env as make_env
    from jaxes.envs.robot import Robot as Robot
    from jaxes.errors import JaxesError as JaxesError
    from jaxes.outputs.comparison import compare as compare
    from jaxes.outputs.exporting import export as export
    from jaxes.outputs.plotting import plot as plot
    from jaxes.outputs.video import render as render
    from jaxes.outputs.video import watch as watch
    from jaxes.policies import GRU as GRU
    from jaxes.policies import MLP as MLP
    from jaxes.policies import Agent as Agent
    from jaxes.policies import Conv as Conv
    from jaxes.policies import ConvGRU as ConvGRU
    from jaxes.policies import init_params as init_params
    from jaxes.rollouts import evaluate as evaluate
    from jaxes.rollouts import rollout as rollout
    from jaxes.sharding.cluster import join_cluster as join_cluster
    from jaxes.training.api import resume as resume
    from jaxes.training.api import train as train
    from jaxes.training.api import train_seeds as train_seeds
    from jaxes.training.loading import load as load
    from jaxes.training.sweep_api import sweep as sweep

# Names load on first use, so that `jaxes --help` does not wait for JAX.
_EXPORTS = {
    "algorithms.es": ["es", "search"],
    "algorithms.ppo": ["ppo"],
    "compiler": ["FuseError", "fuse"],
    "envs": ["Env", "Transition", "check_env", "make_env"],
    "envs.spaces": ["Box", "Discrete", "MultiBinary", "MultiDiscrete"],
    "envs.robot": ["Robot"],
    "errors": ["JaxesError"],
    "outputs.comparison": ["compare"],
    "outputs.exporting": ["export"],
    "outputs.plotting": ["plot"],
    "outputs.video": ["render", "watch"],
    "policies": ["GRU", "MLP", "Agent", "Conv", "ConvGRU", "init_params"],
    "rollouts": ["evaluate", "rollout"],
    "sharding.cluster": ["join_cluster"],
    "training.api": ["resume", "train", "train_seeds"],
    "training.loading": ["load"],
    "training.sweep_api": ["sweep"],
}
_HOMES = {name: f"jaxes.{home}" for home, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxes' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
