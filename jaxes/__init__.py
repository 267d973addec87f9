"""Evolution strategies and PPO in JAX, on environments compiled into one kernel."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxes.algorithms.es import es as es
    from jaxes.compiler import FuseError as FuseError
    from jaxes.compiler import fuse as fuse
    from jaxes.envs import make_env as make_env
    from jaxes.errors import JaxesError as JaxesError
    from jaxes.policies import MLP as MLP
    from jaxes.policies import Agent as Agent
    from jaxes.policies import init_params as init_params
    from jaxes.rollouts import evaluate as evaluate
    from jaxes.rollouts import rollout as rollout

# Names load on first use, so that `jaxes --help` does not wait for JAX.
_HOMES = {
    "Agent": "jaxes.policies",
    "FuseError": "jaxes.compiler",
    "JaxesError": "jaxes.errors",
    "MLP": "jaxes.policies",
    "es": "jaxes.algorithms.es",
    "evaluate": "jaxes.rollouts",
    "fuse": "jaxes.compiler",
    "init_params": "jaxes.policies",
    "make_env": "jaxes.envs",
    "rollout": "jaxes.rollouts",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxes' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
