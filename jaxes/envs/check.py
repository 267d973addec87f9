"""Tell the author of an `Env` what is wrong with it."""

import weakref
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs.protocol import Env, Transition, blank_action
from jaxes.envs.spaces import Box, Discrete, Space, as_box
from jaxes.errors import JaxesError, check_count, users_code
from jaxes.trees import is_key

_PLAYED_EPISODES, _PLAYED_STEPS = 8, 100
# By id, since an environment need not be hashable. Tracing one may take seconds.
_passed: weakref.WeakValueDictionary[int, Env] = weakref.WeakValueDictionary()


def check_form(env: Env) -> None:
    """Check all that needs no values: the attributes, and the types that the methods give."""
    if id(env) in _passed:
        return
    name, key = type(env).__name__, jax.random.key(0)
    _check_attributes(name, env)

    def reset(key: jax.Array) -> Any:
        first = env.reset(key)
        if type(first) not in (tuple, list) or len(first) != 2:
            raise JaxesError(f"it must return (state, obs), not {_kind(first)}")
        return first

    def step(key: jax.Array, state: Any, action: Any) -> Transition:
        after = env.step(key, state, action)
        if not isinstance(after, Transition):
            raise JaxesError(
                "it must return jaxes.Transition(state, obs, reward, terminated), "
                f"not {_kind(after)}"
            )
        return after

    with users_code(f"{name}.reset"):
        state, obs = jax.eval_shape(reset, key)
    _check_observation(f"{name}.reset", env.observation_space, obs)
    with users_code(f"{name}.step"):
        after = jax.eval_shape(step, key, state, blank_action(env))
    _check_observation(f"{name}.step", env.observation_space, after.obs)
    _check_unchanged(name, "state", state, after.state)
    _check_unchanged(name, "obs", obs, after.obs)
    _check_results(name, after)
    _passed[id(env)] = env


@jax.core.eval_context()
def check_values(env: Env) -> None:
    """Play a few episodes at random, and check that they stay finite and within the space."""

    def step(now: Any, key: jax.Array) -> tuple[Any, Any]:
        (state, ended), (step_key, action_key) = now, jax.random.split(key)
        after = env.step(step_key, state, _random_action(env.action_space, action_key))
        over = ended | after.terminated | after.truncated
        return (after.state, over), (after.obs, after.reward, ~ended)

    def play(key: jax.Array) -> Any:
        keys = jax.random.split(key, 1 + min(env.max_steps, _PLAYED_STEPS))
        state, obs = env.reset(keys[0])
        later = jax.lax.scan(step, (state, jnp.bool_(False)), keys[1:])[1]
        first = (obs, 0.0, True)
        return jax.tree.map(lambda x, xs: jnp.concatenate([jnp.asarray(x)[None], xs]), first, later)

    keys = jax.random.split(jax.random.key(0), _PLAYED_EPISODES)
    obs, rewards, live = jax.device_get(jax.jit(jax.vmap(play))(keys))
    parts = _parts(type(env).__name__, env.observation_space, obs)
    for label, space, values in [("reward", Box(-np.inf, np.inf), rewards), *parts]:
        inside, low, high = np.isfinite(values), as_box(space).low, as_box(space).high
        if values.dtype.kind == "f":  # float32(0.1) is above 0.1
            low, high = np.asarray(low, values.dtype), np.asarray(high, values.dtype)
        inside &= (low <= values) & (values <= high)
        wrong = np.argwhere(~inside & live.reshape(live.shape + (1,) * (values.ndim - 2)))
        if len(wrong):
            place = wrong[wrong[:, 1].argmin()]
            value = values[tuple(place)]
            problem = "outside observation_space" if np.isfinite(value) else "not finite"
            raise JaxesError(
                f"{type(env).__name__}'s {label} holds {value:g} after {place[1]} random steps, "
                f"which is {problem}"
            )


def _check_attributes(name: str, env: Env) -> None:
    for method, form in (("reset", "reset(self, key)"), ("step", "step(self, key, state, action)")):
        if getattr(getattr(env, method), "__func__", None) is getattr(Env, method):
            raise JaxesError(f"{name} has no method {method}; define {form}")
    for attribute in ("observation_space", "action_space", "max_steps"):
        if not hasattr(env, attribute):
            raise JaxesError(f"{name} has no {attribute}; set it on the class or in __init__")
    check_count(f"{name}.max_steps", env.max_steps)
    for attribute in ("observation_space", "action_space"):
        for part in jax.tree.leaves(getattr(env, attribute)) or [None]:
            if not isinstance(part, Box | Discrete):
                raise JaxesError(
                    f"{name}.{attribute} must be a jaxes.Box or jaxes.Discrete, or a dict or "
                    f"tuple of them, not a {type(part).__module__}.{type(part).__name__}"
                )


def _check_observation(method: str, space: Space, obs: Any) -> None:
    for label, part, x in _parts(method, space, obs):
        if getattr(x, "shape", None) != part.shape:
            given = f"of shape {x.shape}" if hasattr(x, "shape") else f"as {_kind(x)}"
            raise JaxesError(
                f"{method} gives {label} {given}, but observation_space has an array of shape "
                f"{part.shape}; change one of them"
            )


def _parts(method: str, space: Space, obs: Any, label: str = "obs") -> list[tuple[str, Any, Any]]:
    """The name, the space and the value of each array of an observation."""
    if not isinstance(space, dict | tuple):
        return [(label, space, obs)]
    found, given = [], dict(enumerate(obs)) if isinstance(obs, tuple | list) else obs
    for key, part in space.items() if isinstance(space, dict) else enumerate(space):
        if not isinstance(given, Mapping) or key not in given:
            raise JaxesError(f"{method} gives no {label}[{key!r}], which observation_space has")
        found += _parts(method, part, obs[key], f"{label}[{key!r}]")
    return found


def _check_unchanged(name: str, label: str, first: Any, later: Any) -> None:
    """A compiled loop has one type for all its steps."""
    before, after = (
        {label + jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(tree)}
        for tree in (first, later)
    )
    for part in (*before, *after):
        was, now = before.get(part), after.get(part)
        if was is None or now is None or was.shape != now.shape or not _can_become(was, now):
            raise JaxesError(
                f"{name}'s {part} is {_type(was)} after reset but {_type(now)} after step; "
                "give it one shape and dtype in both"
            )
    if jax.tree.structure(first) != jax.tree.structure(later):
        raise JaxesError(
            f"{name}'s {label} is {_kind(first)} after reset and {_kind(later)} after step, with "
            "other containers or static fields; give it one structure in both"
        )


def _can_become(was: Any, now: Any) -> bool:
    """JAX promotes a Python number, such as a 0 where later steps have a float."""
    if is_key(was) or is_key(now) or not was.weak_type:
        return bool(was.dtype == now.dtype)
    return bool(jnp.result_type(was.dtype.type(0).item(), now.dtype) == now.dtype)


def _check_results(name: str, after: Transition) -> None:
    for field in ("reward", "terminated", "truncated"):
        x, is_flag = getattr(after, field), field != "reward"
        if getattr(x, "shape", None) != () or (is_flag and x.dtype != bool):
            wanted = "one bool" if is_flag else "one number"
            raise JaxesError(f"{name}.step gives {field} as {_type(x)}; it must be {wanted}")
    if not isinstance(after.metrics, dict):
        raise JaxesError(f"{name}.step gives metrics as {_type(after.metrics)}; use a dict")


def _random_action(space: Space, key: jax.Array) -> Any:
    def draw(part: Box | Discrete, key: jax.Array) -> jax.Array:
        if isinstance(part, Discrete):
            return jax.random.randint(key, (), part.start, part.start + part.n, part.dtype)
        low = np.where(part.low > -1e30, part.low, np.minimum(part.high, 1) - 2)
        high = np.where(part.high < 1e30, part.high, np.maximum(low, -1) + 2)
        x = jax.random.uniform(key, part.shape, minval=low, maxval=high)
        return (x if part.dtype.kind == "f" else x.round()).astype(part.dtype)

    parts, structure = jax.tree.flatten(space)
    return structure.unflatten(map(draw, parts, jax.random.split(key, len(parts))))


def _type(x: Any) -> str:
    if hasattr(x, "shape"):
        return f"{x.dtype} of shape {x.shape}"
    return "absent" if x is None else _kind(x)


def _kind(x: Any) -> str:
    if isinstance(x, tuple | list):
        return f"a {type(x).__name__} of {len(x)}"
    return "an array" if hasattr(x, "shape") else f"a {type(x).__name__}"
