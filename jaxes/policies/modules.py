"""linen and NNX modules as the same pure functions, and the checks of a user's module."""

import inspect
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from flax.errors import FlaxError
from jax.interpreters.partial_eval import dce_jaxpr

from jaxes.errors import JaxesError

_TRIED_INPUTS, _TRIED_WEIGHTS = 8, 4


class PureModule(NamedTuple):
    """A flax module as pure functions, with the shapes of its weights and outputs."""

    init: Callable[[jax.Array], Any]  # key -> params
    apply: Callable[[Any, Any, Any], tuple[Any, Any]]  # params, inputs, carry -> outputs, carry
    initial_carry: Callable[[], Any]
    param_shapes: Any
    output_shape: Any


def as_pure(module: Any, example: Any, in_eval_mode: bool) -> PureModule:
    """`module` for inputs like `example`. It is recurrent if it has `initial_carry()`.

    `in_eval_mode` has BatchNorm use its stored statistics and turns dropout off, or else refuses.
    """
    name = type(module).__name__
    if not isinstance(module, nn.Module | nnx.Module):
        raise JaxesError(
            f"a policy must be a flax module such as jaxes.MLP(), not {module!r}"
            + ("; call the class to make one" if isinstance(module, type) else "")
        )
    if not hasattr(module, "initial_carry") and _required_arguments(module) > 1:
        raise JaxesError(
            f"{name} takes more than an observation; if it is recurrent, give it "
            "an initial_carry() method and have __call__(obs, carry) return (outputs, carry)"
        )
    if isinstance(module, nnx.Module):
        module = nnx.clone(module)
        if in_eval_mode:
            module.eval()
    try:
        pure = _adapt(module, example)
    except JaxesError:
        raise
    except (AssertionError, FlaxError, NameError, TypeError, ValueError) as error:
        if "batch_stats" in str(error) or "use_running_average" in str(error):
            raise _needs_a_batch(name) from error
        reason = str(error).strip().partition("\n")[0]
        raise JaxesError(
            f"{name} cannot take an observation of shape {jax.tree.map(jnp.shape, example)}, "
            f"with no batch axis or random key: {reason}"
        ) from error
    if in_eval_mode and _normalises_its_inputs_away(pure, example):
        raise _needs_a_batch(name)
    return pure


def _adapt(module: Any, example: Any) -> PureModule:
    recurrent = hasattr(module, "initial_carry")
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

    param_shapes = jax.eval_shape(init, jax.random.key(0))
    output_shape, _ = jax.eval_shape(apply, param_shapes, example, initial_carry())
    return PureModule(init, apply, initial_carry, param_shapes, output_shape)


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
    """`init` and `apply` of an NNX module. `init` gives the weights that it holds."""
    graph, weights, *fixed = nnx.split(module, nnx.Param, ...)
    return (
        lambda key: nnx.to_pure_dict(weights),
        lambda params, *args: nnx.merge(graph, params, *fixed, copy=True)(*args),
    )


@jax.core.eval_context()
@jax.default_matmul_precision("highest")
def _normalises_its_inputs_away(pure: PureModule, example: Any) -> bool:
    """Whether it reads its inputs and normalises, yet gives the same results for all of them.

    That is what normalising over a batch does to a batch of one.
    """
    carry = pure.initial_carry()
    traced = jax.make_jaxpr(lambda inputs, params: pure.apply(params, inputs, carry))(
        example, pure.param_shapes
    )
    needed, read = dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))
    may_normalise = re.search("sqrt|reduce_sum", str(needed))
    if not may_normalise or not any(read[: len(jax.tree.leaves(example))]):
        return False
    if any(isinstance(x, jax.core.Tracer) for x in traced.consts):
        return False  # it was made under jit, so it has no values to try
    random = np.random.default_rng(0)

    def draw(x: Any, *batch: int) -> np.ndarray:
        return random.normal(0, math.prod(x.shape[:-1]) ** -0.5, (*batch, *x.shape)).astype(x.dtype)

    @jax.jit
    def all_alike(params: Any, inputs: Any) -> jax.Array:
        results = jax.lax.map(lambda x: pure.apply(params, x, carry), inputs)
        return jnp.array([(x == x[0]).all() for x in jax.tree.leaves(results)]).all()

    # One set of weights could leave a narrow ReLU layer dead by chance.
    inputs = jax.tree.map(lambda x: draw(x, _TRIED_INPUTS), example)
    weights = (jax.tree.map(draw, pure.param_shapes) for _ in range(_TRIED_WEIGHTS))
    return all(all_alike(params, inputs) for params in weights)


def _needs_a_batch(name: str) -> JaxesError:
    return JaxesError(
        f"{name} normalises over a batch, but a policy sees one observation at a time; "
        "use LayerNorm, or BatchNorm with use_running_average=True"
    )


def _required_arguments(module: Any) -> int:
    """The count of `__call__`'s required arguments, found without evaluating annotations."""
    call = inspect.unwrap(type(module).__call__)
    return call.__code__.co_argcount - 1 - len(call.__defaults__ or ())
