"""gymnasium environments, by id or from the user's function."""

import contextlib
import copy
import dataclasses
import functools
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.wrappers import NormalizeObservation, TimeLimit

from jaxes.envs.arguments import check_arguments, keyword_defaults, takes_any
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
from jaxes.host.gym_simulators import GymSimulators, wrappers
from jaxes.host.probe import probe

_OURS = POOL_ARGUMENTS | {"reuse": False}
_ATARI = "ale_py.env:AtariEnv"
_LARGEST_COPIED = 2**20  # bytes; a larger argument is taken for data, which simulators share
_BUILDING_BOX2D = " (it builds Box2D, so first install swig, as by apt install swig; uv needs none)"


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
        return missing_extra(f"{name} is not registered; if it is an Atari game, it", "atari")
    return None


def from_name(name: str, args: dict[str, Any]) -> HostEnv:
    spec, own = gymnasium.registry[name], _simulator_arguments(args)
    if spec.entry_point == _ATARI:
        with _explained(name):
            from jaxes.host import atari

            check_arguments(name, args, atari.arguments() | POOL_ARGUMENTS)
            make, max_steps = atari.maker(spec.kwargs | own)
        return dataclasses.replace(
            _describe(name, make, args, max_steps),
            simulators=functools.partial(GymSimulators, make, reuse=True),
            probe=None,
            least_block=2,
        )
    with _explained(name):
        spec = _portable(spec)
    _check_arguments(name, args, spec.entry_point, {"max_episode_steps": 0})
    max_steps = own.pop("max_episode_steps", spec.max_episode_steps)
    spec = dataclasses.replace(spec, max_episode_steps=max_steps, order_enforce=False)
    make = functools.partial(_call, functools.partial(_make, spec), *_by_size(own))
    return _describe(name, make, args, max_steps)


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
    make = functools.partial(_call, source, *_by_size(_simulator_arguments(args)))
    return dataclasses.replace(_describe(label, make, args, None), is_custom=True)


def _by_size(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    large = {k: v for k, v in arguments.items() if sys.getsizeof(v) > _LARGEST_COPIED}
    return {k: v for k, v in arguments.items() if k not in large}, large


def _call(
    source: Callable[..., Any], copied: dict[str, Any], shared: dict[str, Any], /, **options: Any
) -> Any:
    """A simulator with arguments of its own. One that takes no `render_mode` may set it itself."""
    if options and "render_mode" not in keyword_defaults(source) and not takes_any(source):
        options = {}
    return source(**copy.deepcopy(copied) | shared | options)


def _portable(spec: EnvSpec) -> EnvSpec:
    """`spec` with its creator in place of a name, which the workers may be unable to import."""
    creator: Any = spec.entry_point
    creator = load_env_creator(creator) if isinstance(creator, str) else creator
    return dataclasses.replace(spec, entry_point=creator)


def _once_registered(spec: EnvSpec, make: Callable[..., Any], /, **arguments: Any) -> Any:
    """`make`, after registering `spec`, since a worker's registry lacks the user's ids."""
    gymnasium.registry.setdefault(spec.id, spec)
    return make(**arguments)


def _make(spec: EnvSpec, /, **arguments: Any) -> gymnasium.Env:
    # The rollout counts steps itself, so only the spec's own wrappers need a `TimeLimit`.
    limit = None if spec.additional_wrappers else -1
    env = gymnasium.make(spec, limit, disable_env_checker=True, **arguments)
    assert env.unwrapped.spec is not None
    env.unwrapped.spec.max_episode_steps = spec.max_episode_steps
    return env


def _describe(
    name: str, make: Callable[..., Any], args: dict[str, Any], max_steps: int | None
) -> HostEnv:
    with _explained(name):
        sample = make()
    if not isinstance(sample, gymnasium.Env):
        raise JaxesError(f"{name} returns a {type(sample).__name__}, not one gymnasium environment")
    if (spec := sample.unwrapped.spec) and spec.id in gymnasium.registry:
        make = functools.partial(_once_registered, _portable(gymnasium.registry[spec.id]), make)
    with contextlib.closing(sample):
        if any(x.update_running_mean for x in wrappers(sample, NormalizeObservation)):
            raise JaxesError(
                f"{name} has a NormalizeObservation wrapper, whose running statistics would not "
                "be saved with the agent; remove it and set normalize_obs, which does the same"
            )
        limits = [limit._max_episode_steps for limit in wrappers(sample, TimeLimit)]
        reuse = args.get("reuse")
        return HostEnv(
            family="gym",
            name=f"gym:{name}",
            args=recorded(args),
            observation_space=spaces.observation_space(sample.observation_space),
            action_space=spaces.action_space(sample.action_space),
            max_steps=min(limits, default=STEPS_WITHOUT_A_LIMIT)
            if max_steps is None
            else max_steps,
            simulators=functools.partial(GymSimulators, make),
            probe=None if reuse is False else functools.partial(probe, make, bool(reuse)),
            least_block=16,
            seconds_per_step=1 / (sample.metadata.get("render_fps") or 30),
            workers=args.get("workers"),
        )


def _simulator_arguments(args: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in args.items() if name not in _OURS}


def _check_arguments(name: str, args: dict[str, Any], creator: Any, more: dict[str, Any]) -> None:
    unchecked = dict.fromkeys(args) if takes_any(creator) else {}
    check_arguments(name, args, unchecked | keyword_defaults(creator) | more | _OURS)


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except JaxesError:
        raise
    except Exception as error:  # a simulator's constructor may raise anything
        missing = getattr(error.__cause__ or error, "name", None)
        if missing == "Box2D":
            raise missing_extra(name, "gym", _BUILDING_BOX2D) from error
        if missing in ("ale_py", "cv2"):
            raise missing_extra(name, "atari") from error
        raise JaxesError(f"cannot make {name}: {one_line(error)}") from error


def _has_atari() -> bool:
    return importlib.util.find_spec("ale_py") is not None
