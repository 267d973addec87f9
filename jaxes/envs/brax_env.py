"""The `brax:` family: brax's environments and wrappers as an `Env`."""

from typing import Any

import jax
import numpy as np

from jaxes.envs.arguments import check_arguments, keyword_defaults
from jaxes.envs.brax_import import envs, physics, quietly
from jaxes.envs.physics_env import PhysicsEnv
from jaxes.envs.protocol import Env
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
    own = {key: value for key, value in args.items() if key != "randomize"}
    if factory.__module__.startswith("brax."):
        check_arguments(name, own, _INHERITED | accepted)
    backends = _ONLY_BACKENDS.get(name, BACKENDS)
    default = {"backend": backends[0]} if backends and "backend" in accepted else {}
    if backends and "backend" in args:
        check_choice(f"{name} back end", args["backend"], backends)
    with quietly(), physics(), jax.core.eval_context():  # a sweep builds its algorithm under jit
        try:
            stock = factory(**(default | own))
        except (NotImplementedError, ValueError) as error:
            raise JaxesError(f"cannot make brax:{name}: {error}") from error
    return BraxEnv(stock, name, args, is_custom=False)


def from_object(source: Any, args: dict[str, Any]) -> Env | None:
    if not isinstance(source, envs.Env):
        return None
    if own := args.keys() - {"randomize"}:
        raise JaxesError(f"a brax object is already built; pass {', '.join(own)} to its class")
    name = type(source.unwrapped).__name__
    try:
        return BraxEnv(source, name, args, is_custom=True)
    except KeyError:  # a wrapper reads what brax's EpisodeWrapper puts in `info`
        return BraxEnv(source, name, args, is_custom=True, episode_info=True)


class BraxEnv(PhysicsEnv):
    model_attribute = "sys"

    def __init__(
        self,
        stock: Any,
        name: str,
        args: dict[str, Any],
        is_custom: bool,
        episode_info: bool = False,
    ) -> None:
        stock, limit = _without_training_wrappers(stock, episode_info)
        steps = limit or _BRAX_EPISODE_LENGTH
        super().__init__(stock, f"brax:{name}", args, steps, args.get("randomize"))
        self.is_custom, self.backend = is_custom, getattr(stock.unwrapped, "_backend", None)

    def idle_arguments(self) -> dict[str, str]:
        return {name: why for name, why in _IDLE.get(self.name, {}).items() if name in self.args}


def _without_training_wrappers(env: Any, episode_info: bool) -> tuple[Any, int | None]:
    """The environment with no batching, auto-reset or time limit, and the limit that it had."""
    if not isinstance(env, envs.Wrapper):
        return env, None
    inner, limit = _without_training_wrappers(env.env, episode_info)
    if isinstance(env, envs.training.DomainRandomizationVmapWrapper):
        raise JaxesError(
            "pass the environment without its domain randomisation wrapper, and the wrapper's "
            "function as randomize="
        )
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
