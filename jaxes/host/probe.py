"""A test of what a gymnasium environment carries from one episode to the next."""

import collections
import contextlib
import copy
import dis
import functools
import gc
import inspect
import io
import itertools
import operator
import pickle
import random
import time
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np

from jaxes.host.env import Resets
from jaxes.host.gym_simulators import with_limit, wrappers
from jaxes.host.worker import beat

_LARGEST_ARRAY = 2**24  # values; a larger attribute is taken for constant data
_PLAIN = (int, float, str, bytes, np.generic, types.NoneType)
_HOLDERS = (types.MethodType, functools.partial)


def probe(make: Callable[[], gymnasium.Env], keep: bool, max_steps: int) -> Resets:
    """Play the same seed and actions several times on one simulator, and compare.

    Attributes are compared as well as results, because a counter may matter only much later.
    An episode of another seed comes between, for what only new experience changes.
    `keep` forbids building a simulator for each episode.
    """
    started = time.monotonic()
    with contextlib.closing(with_limit(make(), max_steps)) as env:
        build_seconds = time.monotonic() - started
        plays = [_play(env, seed, max_steps) for seed in (0, 0, 1, 0, 0)]
        (_, first), (before, second), *_, (after, third) = plays
        is_box2d = any(type(x).__name__ == "b2World" for x in vars(env.unwrapped).values())
        keeps_a_level = _keeps_a_changed_number(env, max_steps)
    if is_box2d:  # a used world orders its contacts differently, so only the resets can agree
        first, second, third = (x[:1] for x in (first, second, third))
    is_settled = before == after and second == third
    # Made for one episode: it has used something up, and later ones end on their first step.
    is_spent = is_settled and first != second and len(second) == 2
    keeps_state = not is_spent and (keeps_a_level or not is_settled or first != second)
    return Resets(keeps_state, keep or keeps_state or not (is_spent or is_box2d), build_seconds)


def _keeps_a_changed_number(env: gymnasium.Env, max_steps: int) -> bool:
    """Whether an episode leaves a change to a number that its code may set, such as a level.

    Random play may never earn that change, so it is made by hand.
    """
    layers = [*wrappers(env, gymnasium.Wrapper), env.unwrapped]
    places = [(vars(x), name) for x in layers for name in _set_in_play(type(x))]
    numbers = [
        (own, name, own[name]) for own, name in places if type(own.get(name)) in (int, float)
    ]
    for own, name, value in numbers:
        own[name] = value + 1
    with contextlib.suppress(Exception):  # which the change has then caused
        _play(env, 0, max_steps)
        return any(value != own[name] == value + 1 for own, name, value in numbers)
    return True


def _set_in_play(kind: type) -> set[str]:
    """The attributes that `reset`, `step` and the methods that they call may assign."""
    called, assigned = ["reset", "step"], set()
    for name in called:
        for method in filter(inspect.isfunction, (vars(base).get(name) for base in kind.__mro__)):
            called += set(method.__code__.co_names) - set(called)
            assigned |= {x.argval for x in dis.get_instructions(method) if x.opname == "STORE_ATTR"}
    return assigned


def _play(env: gymnasium.Env, seed: int, max_steps: int) -> tuple[list[bytes], list[bytes]]:
    """The attributes after the reset, and what the reset and each step returned."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed)
    results = [_digest(env.reset(seed=seed)[0])]
    attributes = list(_values([env, np.random.get_state(), random.getstate()]))
    with contextlib.suppress(Exception):  # a random action may be illegal
        for _ in range(max_steps):
            beat()
            obs, reward, terminated, truncated, _ = env.step(actions.sample())
            results.append(_digest((obs, reward)))
            if terminated or truncated:
                break
    return attributes, results


def _digest(value: Any) -> bytes:
    return b"".join(_values(value))


def _values(root: Any) -> Iterator[bytes]:
    """Every number, text and random generator that can be reached from `root`."""
    waiting, seen = [root], {}
    while waiting:
        x = waiting.pop()
        if isinstance(x, _PLAIN):
            yield repr(x).encode()
        elif isinstance(x, np.ndarray):
            yield b"%d" % hash(x.tobytes()) if x.size <= _LARGEST_ARRAY else b""
        elif isinstance(x, np.random.Generator | np.random.RandomState | random.Random):
            yield pickle.dumps(x) if not isinstance(x, random.SystemRandom) else b""
        elif id(x) not in seen:
            seen[id(x)] = x  # kept alive, so that no other object takes its id
            waiting.extend(_parts(x))


def _parts(x: Any) -> Iterable[Any]:
    """The objects that `x` holds, short of whole modules and most classes."""
    if isinstance(x, gymnasium.wrappers.RecordEpisodeStatistics):  # its counts reach only `info`
        return [x.env]
    if isinstance(x, dict):
        return x.values()
    if isinstance(x, list | tuple | set | collections.deque):
        return x
    if isinstance(x, types.FunctionType):
        return [x.__closure__, x.__defaults__, *_globals_of(x)]
    if isinstance(x, type | types.ModuleType | io.IOBase):
        is_env = isinstance(x, type) and issubclass(x, gymnasium.Env)
        return [v for k, v in vars(x).items() if not k.startswith("__")] if is_env else ()
    if isinstance(x, Iterator) and not hasattr(x, "__dict__"):
        place = repr(x) if isinstance(x, itertools.count) else operator.length_hint(x)
        return [place, *gc.get_referents(x)]
    if isinstance(x, _HOLDERS) or not hasattr(x, "__dict__"):  # as with `__slots__`
        return gc.get_referents(x)
    return [*vars(x).values(), *(type(x).__mro__ if isinstance(x, gymnasium.Env) else ())]


def _globals_of(f: types.FunctionType) -> list[Any]:
    """The variables of modules and classes that `f` names, and its own module's functions."""
    names = f.__code__.co_names
    found = [f.__globals__.get(name) for name in names]
    owners = [x for x in found if isinstance(x, type | types.ModuleType)]
    found += [vars(owner).get(name) for owner in owners for name in names]
    return [x for x in found if not callable(x) or getattr(x, "__module__", "") == f.__module__]
