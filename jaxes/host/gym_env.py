"""gymnasium environments, by id or from the user's function."""

import contextlib
import dataclasses
import functools
import importlib.util
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from jaxes.envs.arguments import check_arguments, keyword_defaults
from jaxes.errors import JaxesError
from jaxes.host import spaces
from jaxes.host.env import (
    POOL_ARGUMENTS,
    STEPS_WITHOUT_A_LIMIT,
    HostEnv,
    missing_extra,
    one_line,
    recorded,
)
from jaxes.host.gym_simulators import GymSimulators, time_limits

_OURS = POOL_ARGUMENTS | {"reuse": False}
_ATARI = "ale_py.env:AtariEnv"


def names() -> list[str]:
    if _has_atari():
        importlib.import_module("ale_py")  # which registers its games
    return list(gymnasium.registry)


def explain_absence(name: str) -> JaxesError | None:
    """Why an id that looks like gymnasium's is not known, if that is no misspelling."""
    stem, versioned = re.subn(r"-v\d+$", "", name)
    specs = [gymnasium.registry[known] for known in names() if known.startswith(f"{stem}-v")]
    if specs and versioned:
        newest = max(specs, key=lambda spec: spec.version or 0)
        if int(name.rpartition("-v")[2]) < (newest.version or 0):
            return JaxesError(f"{name} is retired; its successor is 'gym:{newest.id}'")
    if not _has_atari() and (name.startswith("ALE/") or re.search(r"-v[045]$", name)) and not specs:
        return missing_extra(f"{name} is not registered; if it is an Atari game, it", "gym")
    return None


def from_name(name: str, args: dict[str, Any]) -> HostEnv:
    spec, own = gymnasium.registry[name], _simulator_arguments(args)
    if spec.entry_point == _ATARI:
        with _explained(name):
            from jaxes.host import atari

            check_arguments(name, args, atari.arguments() | POOL_ARGUMENTS)
            make, max_steps = atari.maker(spec.kwargs | own)
        return _describe(name, make, args, max_steps, reuse=True, least_block=2)
    with _explained(name):
        spec = _portable(spec)
    _check_arguments(name, args, spec.entry_point, {"max_episode_steps": 0})
    max_steps = own.pop("max_episode_steps", spec.max_episode_steps)
    bare = dataclasses.replace(spec, max_episode_steps=None, order_enforce=False)
    return _describe(name, functools.partial(_make, bare, **own), args, max_steps)


def from_object(source: Any, args: dict[str, Any]) -> HostEnv | None:
    """Takes a function that returns an environment, or an environment's class."""
    if isinstance(source, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise JaxesError(
            "each worker makes its own simulators; pass a function that returns one gymnasium "
            "environment, as in lambda: gymnasium.make(...)"
        )
    if not callable(source):
        return None
    label = getattr(source, "__name__", type(source).__name__).strip("<>")
    _check_arguments(label, args, source, {})
    make = functools.partial(_call, source, **_simulator_arguments(args))
    return dataclasses.replace(_describe(label, make, args, None), is_custom=True)


def _call(source: Callable[..., Any], /, **arguments: Any) -> Any:
    """A function that takes no `render_mode` may set one itself."""
    if "render_mode" not in keyword_defaults(source) and not _takes_any(source):
        arguments.pop("render_mode", None)
    return source(**arguments)


def _portable(spec: EnvSpec) -> EnvSpec:
    """The creator itself goes to the workers, which may be unable to import it by name."""
    creator: Any = spec.entry_point
    creator = load_env_creator(creator) if isinstance(creator, str) else creator
    return dataclasses.replace(spec, entry_point=creator)


def _once_registered(spec: EnvSpec, make: Callable[..., Any], /, **arguments: Any) -> Any:
    """For a function that calls `gymnasium.make`: a worker's registry lacks the user's ids."""
    gymnasium.registry.setdefault(spec.id, spec)
    return make(**arguments)


def _takes_any(creator: Callable[..., Any]) -> bool:
    parameters = inspect.signature(creator).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def _make(spec: EnvSpec, **arguments: Any) -> gymnasium.Env:
    """`gymnasium.make` takes as long as several steps, and only these need it."""
    if spec.additional_wrappers or arguments.get("render_mode"):
        return gymnasium.make(spec, disable_env_checker=True, **arguments)
    return spec.entry_point(**spec.kwargs | arguments)  # type: ignore[misc, operator]


def _describe(
    name: str,
    make: Callable[..., Any],
    args: dict[str, Any],
    max_steps: int | None,
    reuse: bool = False,
    least_block: int = 16,
) -> HostEnv:
    with _explained(name):
        sample = make()
    if not isinstance(sample, gymnasium.Env):
        raise JaxesError(f"{name} returns a {type(sample).__name__}, not one gymnasium environment")
    if (spec := sample.unwrapped.spec) and spec.id in gymnasium.registry:
        make = functools.partial(_once_registered, _portable(gymnasium.registry[spec.id]), make)
    with contextlib.closing(sample):
        limits = [limit._max_episode_steps for limit in time_limits(sample)]
        return HostEnv(
            family="gym",
            name=f"gym:{name}",
            args=recorded(args),
            observation_space=spaces.observation_space(sample.observation_space),
            action_space=spaces.action_space(sample.action_space),
            max_steps=min(limits, default=STEPS_WITHOUT_A_LIMIT)
            if max_steps is None
            else max_steps,
            simulators=functools.partial(GymSimulators, make, args.get("reuse", reuse)),
            least_block=least_block,
            seconds_per_step=1 / (sample.metadata.get("render_fps") or 30),
            workers=args.get("workers"),
        )


def _simulator_arguments(args: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in args.items() if name not in _OURS}


def _check_arguments(name: str, args: dict[str, Any], creator: Any, more: dict[str, Any]) -> None:
    unchecked = dict.fromkeys(args) if _takes_any(creator) else {}
    check_arguments(name, args, unchecked | keyword_defaults(creator) | more | _OURS)


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except JaxesError:
        raise
    except Exception as error:  # a simulator's constructor may raise anything
        if getattr(error.__cause__ or error, "name", None) in ("Box2D", "cv2"):
            raise missing_extra(name, "gym") from error
        raise JaxesError(f"cannot make {name}: {one_line(error)}") from error


def _has_atari() -> bool:
    return importlib.util.find_spec("ale_py") is not None
