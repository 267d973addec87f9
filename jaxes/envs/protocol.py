"""The interface between an environment family and the rest of jaxes."""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax

from jaxes.envs.spaces import Space, zeros
from jaxes.errors import check_names

_PARTS = ("reset", "step", "observation_space", "action_space", "max_steps", "render")


class Transition(NamedTuple):
    """The result of one step of an environment."""

    state: Any
    obs: Any  # at an episode's end this is its last observation, never that of a reset
    reward: jax.Array
    terminated: jax.Array  # the task ended
    truncated: Any = False  # a time limit was reached; rollouts count `Env.max_steps` themselves
    metrics: dict[str, Any] = {}  # noqa: RUF012  what else the environment reports of this step


class BaseEnv(ABC):
    """What every environment has, whether it is simulated in JAX or outside it."""

    family: str
    name: str  # "family:id"; for the user's own object, the id is its class name
    is_custom: bool = False  # the user's own object, which the name cannot rebuild
    args: dict[str, Any]  # the `env_args` that it was made with
    backend: str | None = None
    observation_space: Space
    action_space: Space
    max_steps: int

    @abstractmethod
    def with_max_steps(self, max_steps: int) -> "BaseEnv":
        """The same environment with another time limit."""

    def implied_arguments(self) -> dict[str, Any]:
        """The further arguments without which some of `args` would not take their whole effect."""
        return {}

    def idle_arguments(self) -> dict[str, str]:
        """Those of `args` that change nothing, each with advice for the user."""
        return {}

    def metric_shapes(self) -> dict[str, Any]:
        """The shapes and dtypes of a step's `Transition.metrics`."""
        return {}

    def __repr__(self) -> str:
        return self.name if self.backend is None else f"{self.name} ({self.backend})"


class Env(BaseEnv):
    """Pure functions of one episode. `jax.vmap` or `jaxes.fuse` makes a batch of them.

    `step` never resets, and its state has the shapes and dtypes of `reset`'s. A subclass needs
    only those two, `observation_space`, `action_space` and `max_steps`, and `Env(...)` takes the
    same five as keywords. For videos it may also have `render(state)`, which gives RGB bytes.
    """

    family, is_custom, args = "custom", True, {}

    def __init__(self, **parts: Any) -> None:
        check_names("Env argument", parts, _PARTS)
        vars(self).update({"name": "custom:Env"} | parts if type(self) is Env else parts)

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "name"):
            cls.name = f"{cls.family}:{cls.__name__}"

    def with_max_steps(self, max_steps: int) -> "Env":
        other = copy.copy(self)
        other.max_steps = max_steps
        return other

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        """The first state and observation."""
        raise NotImplementedError

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Transition:
        """One step. `key` is fresh for each."""
        raise NotImplementedError

    def metric_shapes(self) -> dict[str, Any]:
        def first(key: jax.Array) -> dict[str, Any]:
            return self.step(key, self.reset(key)[0], blank_action(self)).metrics

        return jax.eval_shape(first, jax.random.key(0))


def blank_action(env: Env) -> Any:
    return zeros(env.action_space)
