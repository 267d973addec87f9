"""From a name or the user's object to an environment."""

import importlib
import re
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

from jaxes.envs.check import check_form, check_values
from jaxes.envs.protocol import BaseEnv, Env
from jaxes.errors import JaxesError, unknown_name
from jaxes.settings import sources


class Family(NamedTuple):
    """A kind of environment.

    Its module has `names()` and `from_name(name, args)`. If it has a `library`, it also has
    `from_object(source, args)`, which gives None for an object of another kind.
    """

    module: str
    library: str | None = None  # the package that defines the family's objects
    searched: bool = True  # whether a name without a prefix is looked up in it


# Names and objects are tried in this order. The key is a name's prefix.
FAMILIES = {
    "gymnax": Family("jaxes.envs.gymnax_env", "gymnax"),
    "brax": Family("jaxes.envs.brax_env", "brax"),
    "playground": Family("jaxes.envs.playground_env", "jaxes", searched=False),  # known by shape
    "gym": Family("jaxes.host.gym_env", "jaxes"),  # a plain function, which needs no library
    "envpool": Family("jaxes.host.envpool_env", searched=False),
}
SEARCHED_FAMILIES = tuple(prefix for prefix, family in FAMILIES.items() if family.searched)


def make_env(source: Any, **env_args: Any) -> BaseEnv:
    """An environment from a name such as "brax:ant" or "gym:LunarLander-v3", from an `Env` or a
    gymnax or brax object, from a function that returns a gymnasium environment, or from the
    "FILE.py:NAME" of any of these.

    `env_args` set constructor arguments, or the fields of gymnax's `EnvParams`. For gym and
    envpool, `workers` is the number of processes, by default one for each core.
    """
    if names_code(source):
        from jaxes.envs.own import own_env  # which calls this function

        return own_env(source, env_args)
    if isinstance(source, type) and issubclass(source, Env):
        raise JaxesError(f"{source.__name__} is a class; pass an object, {source.__name__}()")
    if isinstance(source, BaseEnv):
        if env_args:
            raise JaxesError(f"{source} is already made; pass {', '.join(env_args)} with its name")
        if isinstance(source, Env) and source.family == "custom":
            check_form(source)
        return source
    env = build_env(after_importing(source), env_args)
    for name, advice in env.idle_arguments().items():
        raise JaxesError(f"{env.name} argument {name} has no effect; {advice}")
    implied = env.implied_arguments()
    return build_env(source, env_args | implied) if implied else env


def build_env(source: Any, env_args: dict[str, Any]) -> BaseEnv:
    """Like `make_env`, but with the arguments just as given, since a stored run had them so."""
    if isinstance(source, str):
        family, name = resolve_name(source).split(":", 1)
        return _family(family).from_name(name, env_args)
    # An object of a family that nobody has imported cannot exist.
    imported = [prefix for prefix in FAMILIES if FAMILIES[prefix].library in sys.modules]
    for family in (*imported, "gymnax"):  # Craftax follows gymnax without importing it
        if env := _family(family).from_object(source, env_args):
            return env
    raise JaxesError(
        f"cannot make an environment from a {type(source).__name__}; pass a name such as "
        "'brax:ant', a jaxes.Env, a gymnax or brax environment, or a function that returns a "
        "gymnasium one"
    )


def check_env(source: Any) -> None:
    """Raise a `JaxesError` that says what is wrong with an environment, if anything is.

    `make_env` checks the methods and shapes of an `Env`. This also plays a few random episodes,
    whose rewards and observations must be finite, and within their space.
    """
    env = make_env(source)
    if isinstance(env, Env):
        check_form(env)
        check_values(env)


def names_code(source: Any) -> bool:
    """Whether `source` is FILE.py:NAME or package.module:NAME, and not a family's name."""
    if not isinstance(source, str) or source.partition(":")[0] in (*FAMILIES, "custom", "robot"):
        return False
    sources.check_has_name(source)
    is_dotted = "." in source.rpartition(":")[0]  # "brx:ant" is more likely a misspelling
    return sources.is_source(source) and (is_dotted or sources.is_importable(source))


def after_importing(source: Any) -> Any:
    """Turn "gym:module:Id-v0" into "gym:Id-v0" by importing the module, as gymnasium does.

    It runs code, so it is only for what the user has typed, never for a stored name.
    """
    if not (isinstance(source, str) and (parts := re.fullmatch(r"gym:(\w[\w.]*):(.+)", source))):
        return source
    try:
        importlib.import_module(parts[1])
    except ImportError as error:
        raise JaxesError(f"cannot import {parts[1]} for {source}: {error}") from error
    return f"gym:{parts[2]}"


def resolve_name(source: str) -> str:
    """The full "family:id" of a name that may lack its family."""
    prefix, _, name = source.rpartition(":")
    for family in [prefix] if prefix in FAMILIES else [] if prefix else SEARCHED_FAMILIES:
        if name in _family(family).names():
            return f"{family}:{name}"
    if prefix in ("", "gym") and (absent := _family("gym").explain_absence(name)):
        raise absent
    known = env_names(
        [prefix] if prefix in FAMILIES.keys() - SEARCHED_FAMILIES else SEARCHED_FAMILIES
    )
    elsewhere = [full for full in known if full.split(":", 1)[1] == name]
    known = elsewhere or (known if prefix else [full.split(":", 1)[1] for full in known])
    raise unknown_name("environment", source, known, hint="`jaxes list` shows them all")


def env_names(families: Iterable[str] = ("gymnax", "brax")) -> list[str]:
    return [f"{family}:{name}" for family in families for name in _family(family).names()]


def _family(name: str) -> ModuleType:
    return importlib.import_module(FAMILIES[name].module)
