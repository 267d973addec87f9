"""The `brax:` family: brax's environments and wrappers as an `Env`."""

import copy
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs.arguments import check_arguments, keyword_defaults
from jaxes.envs.brax_import import envs, physics, quietly
from jaxes.envs.protocol import Env, Transition
from jaxes.envs.spaces import Box
from jaxes.envs.steady import as_scalar, cast_like, steady_types
from jaxes.errors import JaxesError, check_choice

BACKENDS = ("spring", "positional", "generalized", "mjx")
_ONLY_BACKENDS = {"swimmer": ("generalized",), "fast": ()}
_BRAX_EPISODE_LENGTH = 1000
# What environments pass on to their base class through **kwargs.
_INHERITED = {"backend": "spring", "n_frames": 1, "debug": False}
# Arguments that brax accepts and never reads.
_NO_CONTACT_COST = "brax's Ant has no contact cost; ctrl_cost_weight is its only penalty"
_IDLE = {
    "brax:ant": dict.fromkeys(("contact_cost_weight", "contact_force_range"), _NO_CONTACT_COST),
    "brax:fast": dict.fromkeys(_INHERITED, "it has no physics"),
}


def names() -> list[str]:
    return list(envs._envs)


def from_name(name: str, args: dict[str, Any]) -> Env:
    factory = envs._envs[name]
    accepted = keyword_defaults(factory)
    if factory.__module__.startswith("brax."):
        check_arguments(name, args, _INHERITED | accepted)
    backends = _ONLY_BACKENDS.get(name, BACKENDS)
    default = {"backend": backends[0]} if backends and "backend" in accepted else {}
    if backends and "backend" in args:
        check_choice(f"{name} back end", args["backend"], backends)
    with quietly(), physics(), jax.core.eval_context():  # a sweep builds its algorithm under jit
        try:
            stock = factory(**(default | args))
        except (NotImplementedError, ValueError) as error:
            raise JaxesError(f"cannot make brax:{name}: {error}") from error
    return BraxEnv(stock, name, args, is_custom=False)


def from_object(source: Any, args: dict[str, Any]) -> Env | None:
    if not isinstance(source, envs.Env):
        return None
    if args:
        raise JaxesError(f"a brax object is already built; pass {', '.join(args)} to its class")
    name = type(source.unwrapped).__name__
    try:
        return BraxEnv(source, name, args, is_custom=True)
    except KeyError:  # a wrapper reads what brax's EpisodeWrapper puts in `info`
        return BraxEnv(source, name, args, is_custom=True, episode_info=True)


class BraxState(NamedTuple):
    stock: Any  # brax's own State
    time: jax.Array


class BraxEnv(Env):
    family = "brax"

    def __init__(
        self,
        stock: Any,
        name: str,
        args: dict[str, Any],
        is_custom: bool,
        episode_info: bool = False,
    ) -> None:
        self.stock, limit = _without_training_wrappers(stock, episode_info)
        self.name, self.args, self.is_custom = f"brax:{name}", args, is_custom
        self.backend = getattr(self.stock.unwrapped, "_backend", None)
        self.max_steps = limit or _BRAX_EPISODE_LENGTH
        # brax's convention. Environments whose motors have another range rescale inside `step`.
        self.action_space = Box.of(-1, 1, (self.stock.action_size,))
        # Jitted, so that the physics is traced once however often it is used.
        self._reset, self._step = jax.jit(self._stock_reset), jax.jit(self._stock_step)
        self._types = steady_types(
            self._reset, lambda _, state: self._step(state, jnp.zeros(self.stock.action_size))
        )
        self.observation_space = jax.tree.map(
            lambda x: Box.of(-np.inf, np.inf, x.shape, x.dtype), self._types.obs
        )

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        stock = cast_like(self._reset(key), self._types)
        return BraxState(stock, jnp.int32(0)), stock.obs

    def step(self, key: jax.Array, state: BraxState, action: jax.Array) -> Transition:
        stock = cast_like(self._step(state.stock, action), self._types)
        time = state.time + 1
        return Transition(
            BraxState(stock, time),
            stock.obs,
            as_scalar(stock.reward, float),
            as_scalar(stock.done, bool),
            time >= self.max_steps,
            dict(stock.metrics),
        )

    def with_max_steps(self, max_steps: int) -> Env:
        other = copy.copy(self)
        other.max_steps = max_steps
        return other

    def idle_arguments(self) -> dict[str, str]:
        return {name: why for name, why in _IDLE.get(self.name, {}).items() if name in self.args}

    def _stock_reset(self, key: jax.Array) -> Any:
        with physics():
            return self.stock.reset(jax.random.key_data(key))

    def _stock_step(self, state: Any, action: jax.Array) -> Any:
        with physics():
            return self.stock.step(state, action)


def _without_training_wrappers(env: Any, episode_info: bool) -> tuple[Any, int | None]:
    """The environment with no batching, auto-reset or time limit, and the limit that it had."""
    if not isinstance(env, envs.Wrapper):
        return env, None
    inner, limit = _without_training_wrappers(env.env, episode_info)
    if isinstance(env, envs.training.DomainRandomizationVmapWrapper):
        raise JaxesError("pass the brax environment without its domain randomisation wrapper")
    if isinstance(env, envs.training.VmapWrapper | envs.training.AutoResetWrapper):
        return inner, limit
    if isinstance(env, envs.training.EvalWrapper) and not hasattr(inner, "episode_length"):
        return inner, limit  # it only keeps accounts, from the step count of an EpisodeWrapper
    # Not copy.copy: a wrapper without its `env` yet recurses in __getattr__.
    wrapper = object.__new__(type(env))
    vars(wrapper).update(vars(env), env=inner)
    if isinstance(env, envs.training.EpisodeWrapper):
        limit = -(-env.episode_length // env.action_repeat)
        if env.action_repeat == 1 and not episode_info:
            return inner, limit
        wrapper.episode_length = np.iinfo(np.int32).max
    return wrapper, limit
