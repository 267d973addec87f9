"""A policy's module from the object, class or function that FILE.py:NAME names."""

import functools
import inspect
from typing import Any

import flax.linen as nn
from flax import nnx

from jaxes.envs.arguments import keyword_defaults
from jaxes.envs.protocol import BaseEnv
from jaxes.envs.spaces import Packed
from jaxes.errors import JaxesError, users_code
from jaxes.policies.actions import output_size
from jaxes.settings import sources


def own_policy(source: str, env: BaseEnv) -> Any:
    """A class or function is given those of `env`, `outputs` and `rngs` that it requires."""
    named = sources.load(source)
    if isinstance(named, nn.Module | nnx.Module) or not callable(named):
        return named
    space = env.action_space.parts if isinstance(env.action_space, Packed) else env.action_space
    offered = {"env": env, "outputs": output_size(space), "rngs": nnx.Rngs(0)}
    # NNX's metaclass hides the signature of a class.
    maker = functools.partial(named.__init__, None) if isinstance(named, type) else named  # type: ignore[misc]
    required = [k for k, v in keyword_defaults(maker).items() if v is inspect.Parameter.empty]
    if others := [name for name in required if name not in offered]:
        raise JaxesError(
            f"{source} needs the argument {others[0]}; give it a default, or name a module "
            f"that is made already (only {', '.join(offered)} are filled in)"
        )
    with users_code(source):
        return named(**{name: offered[name] for name in required})
