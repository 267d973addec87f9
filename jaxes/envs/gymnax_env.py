"""gymnax environments."""

import dataclasses
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
from gymnax import registration
from gymnax.environments import spaces
from gymnax.environments.environment import Environment

from jaxes.envs.arguments import check_arguments, keyword_defaults
from jaxes.envs.protocol import Env, Transition, blank_action
from jaxes.envs.spaces import Box, Discrete, Space
from jaxes.envs.steady import as_scalar, cast_like, steady_types
from jaxes.errors import JaxesError, check_count


def names() -> list[str]:
    return list(gymnax.registered_envs)


def from_name(name: str, args: dict[str, Any]) -> Env:
    constructor = keyword_defaults(registration._registry[name])
    with jax.ensure_compile_time_eval():
        stock, params = gymnax.make(name, **{k: v for k, v in args.items() if k in constructor})
    check_arguments(name, args, _fields(params) | constructor)
    fields = {k: v for k, v in args.items() if k not in constructor}
    return GymnaxEnv(stock, params.replace(**fields), name, args, is_custom=False)


def from_object(source: Any, args: dict[str, Any]) -> Env | None:
    """Takes an environment, or the pair of environment and parameters from `gymnax.make`."""
    stock, params = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
    if not hasattr(stock, "step_env"):
        return None
    params = stock.default_params if params is None else params
    name = type(stock).__name__
    check_arguments(name, args, _fields(params))
    return GymnaxEnv(stock, params.replace(**args), name, args, is_custom=True)


class GymnaxEnv(Env):
    family = "gymnax"

    def __init__(
        self, stock: Any, params: Any, name: str, args: dict[str, Any], is_custom: bool
    ) -> None:
        self.stock, self.params = stock, params
        self.name, self.args, self.is_custom = f"gymnax:{name}", args, is_custom
        self.max_steps = int(params.max_steps_in_episode)
        check_count("max_steps_in_episode", self.max_steps)
        with jax.ensure_compile_time_eval():  # a sweep builds its algorithm under jit
            self.observation_space = _convert(stock.observation_space(params))
            self.action_space = _convert(stock.action_space(params))
        self._types = steady_types(
            lambda key: stock.reset(key, params)[::-1],
            lambda key, pair: self._step(key, pair[0], blank_action(self))[:2],
        )

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        with jax.default_matmul_precision("highest"):
            return cast_like(self.stock.reset(key, self.params)[::-1], self._types)

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Transition:
        # A GPU's default for matrix products is TF32, which would change the physics.
        with jax.default_matmul_precision("highest"):
            state, obs, reward, terminated, truncated = self._step(key, state, action)
        state, obs = cast_like((state, obs), self._types)
        return Transition(
            state,
            obs,
            as_scalar(reward, float),
            as_scalar(terminated, bool),
            as_scalar(truncated, bool),
        )

    def with_max_steps(self, max_steps: int) -> Env:
        params = self.params.replace(max_steps_in_episode=max_steps)
        name = self.name.removeprefix("gymnax:")
        return GymnaxEnv(self.stock, params, name, self.args, self.is_custom)

    def _step(self, key: jax.Array, state: Any, action: jax.Array) -> tuple[Any, ...]:
        stock, params = self.stock, self.params
        if getattr(type(stock), "step", None) is Environment.step:
            # `step` would compute a reset each time.
            obs, state, reward, terminated, _ = stock.step_env(key, state, action, params)
            return state, obs, reward, terminated, stock.is_truncated(state, params)
        # A wrapper does its work in `step`, and `step_env` would pass it by.
        obs, state, reward, terminated, truncated, info = stock.step(key, state, action, params)
        last = jax.tree.map(
            lambda final, now: jnp.where(terminated | truncated, final.reshape(now.shape), now),
            info["final_observation"],
            obs,
        )
        return state, last, reward, terminated, truncated


def _fields(params: Any) -> dict[str, Any]:
    return {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}


def _convert(space: Any) -> Space:
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n))
    if isinstance(space, spaces.Box):
        shape = (space.shape,) if isinstance(space.shape, int) else tuple(space.shape)
        return Box.of(space.low, space.high, shape, jax.dtypes.canonicalize_dtype(space.dtype))
    if isinstance(space, spaces.Dict):
        return {name: _convert(part) for name, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_convert(part) for part in space.spaces)
    raise JaxesError(f"cannot use a {type(space).__name__} space; use Box, Discrete or Dict")
