"""Environments in the style of gymnax before 1.0, such as Craftax, behind today's interface.

Their `step` gives five values and resets by itself, and they need not have a time limit.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

_LIMIT_FIELDS = ("max_steps_in_episode", "max_timesteps")  # gymnax's name, and Craftax's
_UNLIMITED = 100_000  # for an environment that ends its own episodes


def limit_field(params: Any) -> str | None:
    """The name of the time limit in `params`, if they have one."""
    return next((name for name in _LIMIT_FIELDS if hasattr(params, name)), None)


class TimedState(NamedTuple):
    stock: Any
    time: jax.Array


class Modernised:
    """A gymnax wrapper whose `step` gives six values and the episode's last observation.

    Args:
        stock: the older environment, in its wrappers.
        five_inside: whether those wrappers expect five values of an environment that gives six.
    """

    def __init__(self, stock: Any, five_inside: bool = False) -> None:
        self._stock = _without_auto_reset(stock, five_inside)
        self.observation_space, self.action_space = stock.observation_space, stock.action_space
        self.max_steps = _UNLIMITED  # where the parameters have no limit

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimedState]:
        obs, state = self._stock.reset(key, params)
        return obs, TimedState(state, jnp.int32(0))

    def step(self, key: jax.Array, state: TimedState, action: Any, params: Any) -> tuple[Any, ...]:
        obs, inner, reward, *flags, info = self._stock.step(key, state.stock, action, params)
        field, time = limit_field(params), state.time + 1
        truncated = time >= (getattr(params, field) if field else self.max_steps)
        if len(flags) == 2:
            terminated, truncated = flags[0], truncated | flags[1]
        else:  # the one flag is set by the time limit too
            truncated |= info.get("truncated", False)
            terminated = jnp.logical_and(flags[0], ~truncated | info.get("terminated", False))
        return obs, TimedState(inner, time), reward, terminated, truncated, {}


def _without_auto_reset(env: Any, five_inside: bool) -> Any:
    """A copy of `env` and its wrappers, in which an episode's end changes no observation."""
    wrapped = {
        name: _without_auto_reset(part, five_inside)
        for name, part in vars(env).items()
        if name in ("_env", "env")
    }
    # Not copy.copy: a wrapper without its environment yet recurses in __getattr__.
    twin = object.__new__(type(env) if wrapped else _never_resetting(type(env), five_inside))
    vars(twin).update(vars(env) | wrapped)
    return twin


def _never_resetting(base: Any, five_values: bool) -> Any:
    """A subclass in whose `step` a reset only gives back the result of the step.

    `step` itself is kept, since it may do more than call `step_env`.
    """
    stepped: list[Any] = []  # while `step` is traced: the observation and state from `step_env`

    class NeverResetting(base):
        def step(self, *args: Any, **named: Any) -> Any:
            try:
                obs, state, reward, *flags, info = super().step(*args, **named)
            finally:
                stepped.clear()
            if five_values and len(flags) == 2:
                flags = [jnp.logical_or(*flags)]
            return obs, state, reward, *flags, info

        def step_env(self, *args: Any, **named: Any) -> Any:
            result = super().step_env(*args, **named)
            stepped[:] = [result[:2]]
            return result

        def reset(self, *args: Any, **named: Any) -> Any:
            return stepped[0] if stepped else super().reset(*args, **named)

        def reset_env(self, *args: Any, **named: Any) -> Any:
            return stepped[0] if stepped else super().reset_env(*args, **named)

        def is_truncated(self, state: Any, params: Any) -> Any:
            timed = hasattr(state, "time") and hasattr(params, "max_steps_in_episode")
            return super().is_truncated(state, params) if timed else False

    return NeverResetting
