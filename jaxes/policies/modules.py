"""linen and NNX modules as the same three pure functions."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import nnx

from jaxes.errors import JaxesError


class PureModule(NamedTuple):
    init: Callable[[jax.Array], Any]  # key -> params
    apply: Callable[[Any, Any, Any], tuple[Any, Any]]  # params, inputs, carry -> outputs, carry
    initial_carry: Callable[[], Any]


def as_pure(module: Any, example: Any) -> PureModule:
    """A module is recurrent if it has `initial_carry()`; it is then called as `(obs, carry)`."""
    if not isinstance(module, nn.Module | nnx.Module):
        raise JaxesError(
            f"a policy must be a flax module such as jaxes.MLP(), not {module!r}"
            + ("; call the class to make one" if isinstance(module, type) else "")
        )
    recurrent = hasattr(module, "initial_carry")
    if not recurrent and _required_arguments(module) > 1:
        raise JaxesError(
            f"{type(module).__name__} takes more than an observation; if it is recurrent, give it "
            "an initial_carry() method and have __call__(obs, carry) return (outputs, carry)"
        )
    initial_carry = getattr(module, "initial_carry", tuple)

    def arguments(inputs: Any, carry: Any) -> tuple[Any, ...]:
        return (inputs, carry) if recurrent else (inputs,)

    adapt: Callable[..., Any] = _linen if isinstance(module, nn.Module) else _nnx
    init, call = adapt(module, arguments(example, initial_carry()))

    def apply(params: Any, inputs: Any, carry: Any) -> tuple[Any, Any]:
        result = call(params, *arguments(inputs, carry))
        if not recurrent:
            return result, ()
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if not is_pair or jax.tree.map(jnp.shape, result[1]) != jax.tree.map(jnp.shape, carry):
            raise JaxesError(
                f"{type(module).__name__} must return (outputs, carry), in that order, with a "
                "carry shaped as initial_carry()'s"
            )
        return result[0], result[1]

    return PureModule(init, apply, initial_carry)


def _linen(module: nn.Module, example: tuple[Any, ...]) -> tuple[Callable, Callable]:
    def variables(key: jax.Array) -> dict[str, Any]:
        return dict(module.init(key, *example))

    # Collections such as batch_stats are not weights, so training leaves them as they start.
    fixed = {}
    if set(jax.eval_shape(variables, jax.random.key(0))) - {"params"}:
        with jax.ensure_compile_time_eval():
            fixed = {k: v for k, v in variables(jax.random.key(0)).items() if k != "params"}
    return (
        lambda key: {"params": variables(key).get("params", {})},
        lambda params, *args: module.apply({**fixed, **params}, *args),
    )


def _nnx(module: nnx.Module, example: tuple[Any, ...]) -> tuple[Callable, Callable]:
    """An NNX module comes with its weights, and training starts from them."""
    graph, weights, *fixed = nnx.split(nnx.clone(module), nnx.Param, ...)
    return (
        lambda key: nnx.to_pure_dict(weights),
        lambda params, *args: nnx.merge(graph, params, *fixed, copy=True)(*args),
    )


def _required_arguments(module: Any) -> int:
    parameters = inspect.signature(module.__call__).parameters.values()
    return sum(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
