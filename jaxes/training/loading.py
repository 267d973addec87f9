"""`jaxes.load`: a run's best agent."""

from typing import Any

import jax

from jaxes.envs import make_env
from jaxes.envs.protocol import BaseEnv
from jaxes.errors import JaxesError
from jaxes.policies import Agent, Policy
from jaxes.storage import checkpoints
from jaxes.storage.arrays import Arrays, check_shapes, from_arrays, to_arrays
from jaxes.storage.folder import PathLike, RunFolder
from jaxes.training.from_config import build_env, build_network

_MISFIT = (
    "the saved agent does not fit this policy and environment ({}); "
    "use the network, observations and actions that it was trained with"
)


def load(run_dir: PathLike, policy: Any = None, env: Any = None) -> Agent:
    """The run's best agent; of several seeds, the one that evaluation rated highest.

    A run holds no code, so pass the `policy` or `env` again if it was an object of your own.
    """
    return best_agent(RunFolder(run_dir), policy, env)


def best_agent(folder: RunFolder, policy: Any = None, env: Any = None) -> Agent:
    saved = [found for run in folder.seed_runs() if (found := checkpoints.latest(run.checkpoints))]
    if not saved:
        raise JaxesError(
            f"{folder} has no checkpoint yet; wait for its first, "
            f"or if it has stopped, run `{folder.resume_command}`"
        )
    best = max(saved, key=lambda c: float("-inf") if c.agent_return is None else c.agent_return)
    config = folder.config
    if policy is None:
        _check_stored("policy", folder)
        policy = build_network(config.setup)
    env = run_env(folder) if env is None else make_env(env)
    keys = config.algorithm.get("policy_obs", ())
    return to_agent(best.agent, Policy(env, policy, keys=keys, format=config.policy_format))


def run_env(folder: RunFolder) -> BaseEnv:
    """The run's environment, with its arguments and time limit."""
    _check_stored("env", folder)
    return build_env(folder.config.setup, stored=True)


def to_agent(arrays: Arrays, policy: Policy) -> Agent:
    has_stats = any(name.startswith(".stats") for name in arrays)
    stats = jax.eval_shape(policy.empty_stats) if has_stats else None
    like = Agent(policy, policy.param_shapes, stats)
    check_shapes(arrays, jax.eval_shape(to_arrays, like), _MISFIT)
    return from_arrays(arrays, like)


def _check_stored(part: str, folder: RunFolder) -> None:
    setup = folder.config.setup
    if part in setup.custom:
        raise JaxesError(
            f"{folder} was trained with its own {part} ({getattr(setup, part)}), which no file "
            f"can hold; pass it again in Python, as in jaxes.load(run_dir, {part}=...)"
        )
