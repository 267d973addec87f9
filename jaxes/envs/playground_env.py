"""The `playground:` family: MuJoCo Playground's tasks, and other environments of their shape."""

import contextlib
import importlib.util
import io
import subprocess
from typing import Any

import jax

from jaxes.envs.arguments import check_arguments
from jaxes.envs.brax_import import envs, mjx, physics
from jaxes.envs.physics_env import PhysicsEnv
from jaxes.envs.protocol import Env
from jaxes.errors import JaxesError
from jaxes.temporary import replaced

_USUAL_EPISODE_LENGTH = 1000
# The first is always "jax", and the others size the buffers of the Warp physics.
_NOT_SETTABLE = ("impl", "naconmax", "naccdmax", "njmax")


def names() -> list[str]:
    return list(_playground().registry.ALL_ENVS)


def from_name(name: str, args: dict[str, Any]) -> Env:
    playground = _playground()
    config = playground.registry.get_default_config(name)
    defaults = {k: v for k, v in _flat(config.to_dict()).items() if k not in _NOT_SETTABLE}
    overrides = _flat(args)
    check_arguments(name, overrides, defaults | {"randomize": False})
    randomize = overrides.pop("randomize", None)
    if randomize is True:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints when it has none
            randomize = playground.registry.get_domain_randomizer(name)
        if randomize is None:
            raise JaxesError(f"Playground has no randomiser for {name}; leave randomize out")
    overrides = {k: list(v) if isinstance(v, tuple) else v for k, v in overrides.items()}
    overrides |= {"impl": "jax"} if "impl" in config else {}  # one task has no other physics
    try:
        # Playground's Reacher compares versions as text, to which 3.17 comes before 3.3.
        version = replaced(vars(importlib.import_module("mujoco")), __version__="3.9")
        with version, physics(), jax.core.eval_context():  # a sweep builds its algorithm under jit
            stock = playground.registry.load(name, config, overrides)
        return _wrap(stock, name, args, randomize)
    except JaxesError:
        raise
    except (OSError, subprocess.SubprocessError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        if isinstance(error, OSError | subprocess.SubprocessError) or "opening file" in cause:
            folder = playground._src.mjx_env.MENAGERIE_PATH
            cause = f"its robot's files are missing; clone MuJoCo Menagerie into {folder}"
        raise JaxesError(f"cannot make playground:{name}: {cause}") from error


def from_object(source: Any, args: dict[str, Any]) -> Env | None:
    """Takes anything of the shape that `PhysicsEnv` describes. Playground need not be installed."""
    if isinstance(source, type) or not all(
        hasattr(source, part) for part in ("reset", "step", "action_size")
    ):
        return None
    name = type(getattr(source, "unwrapped", source)).__name__
    if others := args.keys() - {"randomize"}:
        raise JaxesError(f"{name} is already built; pass {', '.join(others)} to its class")
    if getattr(getattr(source, "mjx_model", None), "impl", mjx.Impl.JAX) != mjx.Impl.JAX:
        raise JaxesError(f"{name} must use MJX's JAX physics; build it with impl='jax'")
    if any(type(layer).__name__ == "BraxAutoResetWrapper" for layer in _layers(source)):
        raise JaxesError(f"jaxes batches and resets {name} itself; pass it without those wrappers")
    env = _wrap(source, name, args, args.get("randomize"))
    env.is_custom = True
    return env


def _wrap(stock: Any, name: str, args: dict[str, Any], randomize: Any) -> PhysicsEnv:
    config = getattr(stock, "_config", {})
    repeat = config.get("action_repeat", 1)
    steps = -(-config.get("episode_length", _USUAL_EPISODE_LENGTH) // repeat)
    if repeat > 1:
        stock = envs.training.EpisodeWrapper(stock, 2**31 - 1, repeat)
    return PhysicsEnv(stock, f"playground:{name}", args, steps, randomize or None)


def _layers(env: Any) -> list[Any]:
    return [env, *_layers(env.env)] if "env" in vars(env) else [env]


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}, which is how Playground takes overrides."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        is_table = isinstance(value, dict)
        flat |= _flat(value, f"{prefix}{name}.") if is_table else {prefix + name: value}
    return flat


def _playground() -> Any:
    if importlib.util.find_spec("mujoco_playground") is None:
        raise JaxesError("a playground: name needs its extra; run: pip install 'jaxes[playground]'")
    return importlib.import_module("mujoco_playground")
