"""Evolution strategies and PPO in JAX, on environments compiled into one kernel."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxes.algorithms.es import es as es
    from jaxes.algorithms.ppo import ppo as ppo
    from jaxes.compiler import FuseError as FuseError
    from jaxes.compiler import fuse as fuse
    from jaxes.envs import make_env as make_env
    from jaxes.errors import JaxesError as JaxesError
    from jaxes.policies import GRU as GRU
    from jaxes.policies import MLP as MLP
    from jaxes.policies import Agent as Agent
    from jaxes.policies import Conv as Conv
    from jaxes.policies import ConvGRU as ConvGRU
    from jaxes.policies import init_params as init_params
    from jaxes.rollouts import evaluate as evaluate
    from jaxes.rollouts import rollout as rollout
    from jaxes.runs.exporting import export as export
    from jaxes.runs.loading import load as load
    from jaxes.runs.plotting import plot as plot
    from jaxes.runs.training import resume as resume
    from jaxes.runs.training import train as train
    from jaxes.runs.training import train_seeds as train_seeds
    from jaxes.runs.video import render as render
    from jaxes.runs.video import watch as watch
    from jaxes.sharding.cluster import join_cluster as join_cluster

# Names load on first use, so that `jaxes --help` does not wait for JAX.
_HOMES = {
    "Agent": "jaxes.policies",
    "Conv": "jaxes.policies",
    "ConvGRU": "jaxes.policies",
    "FuseError": "jaxes.compiler",
    "GRU": "jaxes.policies",
    "JaxesError": "jaxes.errors",
    "MLP": "jaxes.policies",
    "es": "jaxes.algorithms.es",
    "evaluate": "jaxes.rollouts",
    "export": "jaxes.runs.exporting",
    "fuse": "jaxes.compiler",
    "init_params": "jaxes.policies",
    "load": "jaxes.runs.loading",
    "join_cluster": "jaxes.sharding.cluster",
    "make_env": "jaxes.envs",
    "plot": "jaxes.runs.plotting",
    "ppo": "jaxes.algorithms.ppo",
    "render": "jaxes.runs.video",
    "resume": "jaxes.runs.training",
    "rollout": "jaxes.rollouts",
    "train": "jaxes.runs.training",
    "train_seeds": "jaxes.runs.training",
    "watch": "jaxes.runs.video",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxes' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
