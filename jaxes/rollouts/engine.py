"""Decide, by rule, how much of a rollout becomes a kernel."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from jaxes.compiler import FuseError, as_kernel
from jaxes.envs import Env
from jaxes.envs.protocol import blank_action
from jaxes.errors import JaxesError, check_choice
from jaxes.rollouts.episode import StepFunction

ENGINES = ("auto", "fused", "vmap", "host")
# Past these, the policy is left to XLA: each member's own weights, and weights that the whole batch
# shares, which must stay in a core's cache. `python -m benchmarks 'kernel/*'` times both designs.
MOST_WEIGHTS_IN_A_KERNEL = {"cpu": 2**22, "gpu": 16_384}
MOST_SHARED_WEIGHTS_IN_A_KERNEL = {"cpu": 2**17, "gpu": 16_384}


class Engine(NamedTuple):
    name: str  # "fused", "vmap" or "host"
    detail: str  # what the kernel holds, or why there is none

    def __str__(self) -> str:
        return f"{self.name} ({self.detail})"


def device_kind() -> str:
    return "cpu" if jax.default_backend() == "cpu" else "gpu"


def choose_engine(requested: str, kernels: Mapping[str, Callable[[], Any]]) -> Engine:
    """The first of `kernels` that compiles. Each entry traces one, and may raise `FuseError`."""
    check_choice("engine", requested, ENGINES)
    if requested == "host":
        raise JaxesError("the engine 'host' is for gym and envpool environments; use 'auto'")
    if requested == "vmap":
        return Engine("vmap", "as requested")
    for holds, trace in kernels.items():
        try:
            trace()
        except FuseError as error:
            reason = str(error)
        else:
            return Engine("fused", holds)
    if requested == "fused":
        raise FuseError(f"{reason}; use the engine 'auto' or 'vmap'")
    return Engine("vmap", reason)


def step_kernel(env: Env) -> StepFunction:
    """`env.step` such that `jax.vmap` of it is one kernel. Raises `FuseError` if it cannot be."""
    step, key = as_kernel(env.step), jax.random.key(0)
    jax.eval_shape(step, key, jax.eval_shape(env.reset, key)[0], blank_action(env))
    return step
