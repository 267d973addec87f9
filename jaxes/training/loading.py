"""`jaxes.load`: a run's best agent, or its last."""

from typing import Any

import jax

from jaxes.envs import make_env
from jaxes.envs.registry import names_code
from jaxes.errors import JaxesError
from jaxes.policies import Agent, Policy
from jaxes.policies.own import own_policy
from jaxes.storage import checkpoints
from jaxes.storage.arrays import Arrays, check_shapes, from_arrays, to_arrays
from jaxes.storage.folder import PathLike, RunFolder
from jaxes.storage.spaces import spaces_from_json
from jaxes.training.from_config import build_env, build_network

_MISFIT = (
    "the saved agent does not fit this policy and environment ({}); "
    "use the network, observations and actions that it was trained with"
)


def load(run_dir: PathLike, policy: Any = None, env: Any = None, *, last: bool = False) -> Agent:
    """The run's best agent, or with `last` that of its newest checkpoint. Of several seeds, it is
    from the one that evaluation rated highest.

    A run holds no code, so pass a `policy` of your own again, as a module or as "FILE.py:NAME".
    `env` replaces the run's spaces with its own; a run from before jaxes 0.4 needs yours again.
    """
    return best_agent(RunFolder(run_dir), policy, env, last)


def best_agent(folder: RunFolder, policy: Any = None, env: Any = None, last: bool = False) -> Agent:
    saved = [found for run in folder.seed_runs() if (found := checkpoints.latest(run.checkpoints))]
    if not saved:
        raise JaxesError(
            f"{folder} has no checkpoint yet; wait for its first, "
            f"or if it has stopped, run `{folder.resume_command}`"
        )
    best = max(saved, key=lambda checkpoint: checkpoint.merit)
    if last and not best.last:
        more = f"{folder.resume_command} --iterations {best.progress.iteration + 1}"
        raise JaxesError(
            f"{folder} was saved before jaxes 0.4, with only its best agent; "
            f"to keep the last one too, train on with `{more}`"
        )
    config, setup = folder.config, folder.config.setup
    lacking = ["policy"] * (policy is None) + ["env"] * (env is None and best.spaces is None)
    again = ", ".join(f"{part}=..." for part in lacking if part in setup.custom)
    setup.check_given(lacking, f"pass it again, as in jaxes.load(run_dir, {again})")
    if env is not None:
        env = make_env(env, **setup.env_args) if names_code(env) else make_env(env)
    elif best.spaces is not None:
        env = spaces_from_json(setup.env, best.spaces)
    else:
        env = build_env(setup, stored=True)
    if policy is None:
        policy = build_network(setup)
    elif isinstance(policy, str):
        policy = own_policy(policy, env)
    keys = config.algorithm.get("policy_obs", ())
    fitted = Policy(env, policy, keys=keys, format=config.policy_format)
    return to_agent(best.last if last else best.agent, fitted)


def to_agent(arrays: Arrays, policy: Policy) -> Agent:
    has_stats = any(name.startswith(".stats") for name in arrays)
    stats = jax.eval_shape(policy.empty_stats) if has_stats else None
    like = Agent(policy, policy.param_shapes, stats)
    check_shapes(arrays, jax.eval_shape(to_arrays, like), _MISFIT)
    return from_arrays(arrays, like)
