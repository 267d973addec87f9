"""The `gymnax:` family: gymnax's environments and wrappers as an `Env`."""

import copy
import dataclasses
import operator
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
from gymnax import registration
from gymnax.environments.environment import Environment
from jax.interpreters.partial_eval import dce_jaxpr

from jaxes.envs.arguments import check_arguments, keyword_defaults
from jaxes.envs.legacy_gymnax import Modernised, limit_field
from jaxes.envs.protocol import Env, Transition, blank_action
from jaxes.envs.spaces import Box, Discrete, Space
from jaxes.envs.steady import as_scalar, cast_like, steady_types
from jaxes.errors import JaxesError, check_count

# CartPole's fields that follow from others, though gymnax does not compute them.
_DERIVED = {
    "total_mass": (operator.add, "masscart", "masspole"),
    "polemass_length": (operator.mul, "masspole", "length"),
}


def names() -> list[str]:
    return list(gymnax.registered_envs)


def from_name(name: str, args: dict[str, Any]) -> Env:
    constructor = keyword_defaults(registration._registry[name])
    with jax.ensure_compile_time_eval():
        stock, params = gymnax.make(name, **{k: v for k, v in args.items() if k in constructor})
    check_arguments(name, args, _fields(params) | constructor)
    fields = {k: v for k, v in args.items() if k not in constructor}
    return _adapt(stock, _replace(params, **fields), name, args, is_custom=False)


def from_object(source: Any, args: dict[str, Any]) -> Env | None:
    """Takes an environment, or the pair of environment and parameters from `gymnax.make`."""
    stock, params = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
    if not hasattr(stock, "step_env") and not hasattr(stock, "default_params"):
        return None
    params = stock.default_params if params is None else params
    name = type(stock).__name__
    check_arguments(name, args, _fields(params))
    return _adapt(stock, _replace(params, **args), name, args, is_custom=True)


def _adapt(stock: Any, params: Any, name: str, args: dict[str, Any], is_custom: bool) -> Env:
    """An `Env` by the first of gymnax's interfaces, new to old, under which `stock` traces."""
    try:
        return GymnaxEnv(stock, params, name, args, is_custom)
    except (AttributeError, KeyError, ValueError):
        pass
    try:
        return GymnaxEnv(Modernised(stock), params, name, args, is_custom)
    except ValueError:
        pass
    return GymnaxEnv(Modernised(stock, five_inside=True), params, name, args, is_custom)


class GymnaxEnv(Env):
    family = "gymnax"

    def __init__(
        self, stock: Any, params: Any, name: str, args: dict[str, Any], is_custom: bool
    ) -> None:
        self.stock, self.params = stock, params
        self.name, self.args, self.is_custom = f"gymnax:{name}", args, is_custom
        limit = limit_field(params)
        self.max_steps = int(getattr(params, limit)) if limit else stock.max_steps
        check_count(limit or "max_steps", self.max_steps)
        with jax.ensure_compile_time_eval():  # a sweep builds its algorithm under jit
            self.observation_space = _convert(stock.observation_space(params))
            self.action_space = _convert(stock.action_space(params))
        self._types = steady_types(
            lambda key: stock.reset(key, params)[::-1],
            lambda key, pair: self._step(key, pair[0], blank_action(self), params)[:2],
        )

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        with jax.default_matmul_precision("highest"):
            return cast_like(self.stock.reset(key, self.params)[::-1], self._types)

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Transition:
        # A GPU's default for matrix products is TF32, which would change the physics.
        with jax.default_matmul_precision("highest"):
            state, obs, reward, terminated, truncated = self._step(key, state, action, self.params)
        state, obs = cast_like((state, obs), self._types)
        return Transition(
            state,
            obs,
            as_scalar(reward, float),
            as_scalar(terminated, bool),
            as_scalar(truncated, bool),
        )

    def with_max_steps(self, max_steps: int) -> Env:
        stock, params = self.stock, self.params
        if limit := limit_field(params):
            params = _replace(params, **{limit: max_steps})
        else:
            stock = copy.copy(stock)
            stock.max_steps = max_steps
        return GymnaxEnv(
            stock, params, self.name.removeprefix("gymnax:"), self.args, self.is_custom
        )

    def implied_arguments(self) -> dict[str, Any]:
        return _derived(self.params, self.args)

    def idle_arguments(self) -> dict[str, str]:
        fields = _fields(self.params)
        idle = [name for name in self.args if name in fields and not self._reads(name)]
        read = [name for name in fields if idle and self._reads(name)]
        return dict.fromkeys(idle, f"the fields that have one are {', '.join(read) or 'none'}")

    def _reads(self, field: str) -> bool:
        """Whether a field of the parameters can affect a space, or any step's outcome."""

        def outcomes(value: jax.Array, key: jax.Array, action: Any) -> Any:
            params = _replace(
                self.params, **{field: value}, **_derived(self.params, {field: value})
            )
            with jax.ensure_compile_time_eval():
                _convert(self.stock.observation_space(params))
                _convert(self.stock.action_space(params))

            def step(state: Any, _: None) -> tuple[Any, Any]:
                state, *outcome = self._step(key, state, action, params)
                return cast_like(state, self._types[0]), outcome

            obs, state = self.stock.reset(key, params)
            return obs, jax.lax.scan(step, cast_like(state, self._types[0]), length=2)[1]

        try:
            value = jnp.asarray(getattr(self.params, field))
            jaxpr = jax.make_jaxpr(outcomes)(value, jax.random.key(0), blank_action(self)).jaxpr
        except (TypeError, ValueError):  # the code needs the value itself, as for a shape
            return True
        return dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][0]

    def _step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        stock = self.stock
        if getattr(type(stock), "step", None) is Environment.step:
            # `step` would compute a reset each time.
            obs, state, reward, terminated, _ = stock.step_env(key, state, action, params)
            return state, obs, reward, terminated, stock.is_truncated(state, params)
        # A wrapper does its work in `step`, and `step_env` would pass it by.
        obs, state, reward, terminated, truncated, info = stock.step(key, state, action, params)
        if isinstance(stock, Modernised):
            return state, obs, reward, terminated, truncated
        last = jax.tree.map(
            lambda final, now: jnp.where(terminated | truncated, final.reshape(now.shape), now),
            info["final_observation"],
            obs,
        )
        return state, last, reward, terminated, truncated


def _fields(params: Any) -> dict[str, Any]:
    fields = dataclasses.fields(params) if dataclasses.is_dataclass(params) else ()
    return {field.name: getattr(params, field.name) for field in fields}


def _derived(params: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The fields that follow from `given` ones, and are not given themselves."""
    values = _fields(params) | given
    return {
        name: combine(values[a], values[b])
        for name, (combine, a, b) in _DERIVED.items()
        if {name, a, b} <= values.keys() and name not in given and (a in given or b in given)
    }


def _replace(params: Any, **fields: Any) -> Any:
    return dataclasses.replace(params, **fields) if fields else params


def _convert(space: Any) -> Space:
    kinds = {kind.__name__ for kind in type(space).__mro__}  # Craftax has copies of the classes
    if "Discrete" in kinds:
        return Discrete(int(space.n))
    if "Box" in kinds:
        shape = (space.shape,) if isinstance(space.shape, int) else tuple(space.shape)
        return Box(space.low, space.high, shape, jax.dtypes.canonicalize_dtype(space.dtype))
    if "Dict" in kinds:
        return {name: _convert(part) for name, part in space.spaces.items()}
    if "Tuple" in kinds:
        return tuple(_convert(part) for part in space.spaces)
    raise JaxesError(f"cannot use a {type(space).__name__} space; use Box, Discrete or Dict")
