"""An environment from the object, class or function that FILE.py:NAME names."""

import copy
import dataclasses
import inspect
import sys
from typing import Any

from jaxes.envs.arguments import check_arguments, keyword_defaults, takes_any
from jaxes.envs.protocol import BaseEnv, Env
from jaxes.envs.registry import make_env
from jaxes.errors import JaxesError, users_code
from jaxes.settings import sources

# These are for the worker processes, even if a function takes any keyword.
_NOT_ITS_OWN = ("hang_seconds", "reuse")


def own_env(source: str, args: dict[str, Any]) -> BaseEnv:
    """A class or function gets the `args` that it takes, and `make_env` gets the rest.

    `workers` is ignored if it has none, since the caller cannot know that beforehand.
    """
    env = _made(source, {name: value for name, value in args.items() if name != "workers"})
    if args.get("workers") is not None and not isinstance(env, Env):
        return dataclasses.replace(env, workers=args["workers"])  # type: ignore[type-var]
    return env


def _made(source: str, args: dict[str, Any]) -> BaseEnv:
    named, taken = sources.load(source), {}
    made = named
    if isinstance(named, type) or (callable(named) and not hasattr(named, "step")):
        taken = _arguments_taken(source, named, args)
        with users_code(source):
            made = named(**taken)
        if "gymnasium" in sys.modules and isinstance(made, sys.modules["gymnasium"].Env):
            made.close()
            return make_env(named, **args)  # each worker calls it again
    rest = {name: value for name, value in args.items() if name not in taken}
    if isinstance(made, BaseEnv):
        known = keyword_defaults(named) if made is not named else {}
        rest = {k: v for k, v in rest.items() if k not in made.args or made.args[k] != v}
        if rest and not known:
            raise JaxesError(f"{source} takes no arguments, so it cannot be given {min(rest)}")
        check_arguments(source, rest, known)
    env = make_env(made, **rest)
    if taken:
        env = copy.copy(env)
        vars(env).update(args=env.args | taken, is_custom=True)
    return env


def _arguments_taken(source: str, factory: Any, args: dict[str, Any]) -> dict[str, Any]:
    defaults = keyword_defaults(factory)
    for name, default in defaults.items():
        if default is inspect.Parameter.empty and name not in args:
            raise JaxesError(f"{source} needs the argument {name}; add --env-arg {name}=VALUE")
    taken = {name: value for name, value in args.items() if name in defaults}
    check_arguments(source, taken, defaults)
    if takes_any(factory):
        taken |= {name: value for name, value in args.items() if name not in _NOT_ITS_OWN}
    return taken
