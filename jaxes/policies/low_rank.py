"""A policy whose members share one set of weights, and differ by low-rank noise.

A member's matrix is W + A B', which is never built: a dense layer computes x W + (x A) B'.
The products are found in the traced network, so this holds for any linen or NNX module.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Literal

from jaxes.envs.protocol import BaseEnv
from jaxes.errors import JaxesError
from jaxes.policies.policy import Policy, split_like
from jaxes.policies.statistics import RunningStats


class Factors(NamedTuple):
    a: Any  # [inputs, rank]
    b: Any  # [outputs, rank]


class LowRankPolicy(Policy):
    """A policy whose params are (shared weights, noise). A matrix's noise is `Factors`."""

    member_axes = (None, 0)

    def __init__(self, env: BaseEnv, module: Any, rank: int, **options: Any) -> None:
        super().__init__(env, module, **options)
        if not any(x.ndim == 2 for x in jax.tree.leaves(self.param_shapes)):
            raise JaxesError(f"{type(module).__name__} has no dense layer; leave rank out")

        def noise_shape(x: Any) -> Any:
            if x.ndim != 2:
                return x
            return Factors(*(jax.ShapeDtypeStruct((side, rank), x.dtype) for side in x.shape))

        self.rank = rank
        self.noise_shapes = jax.tree.map(noise_shape, self.param_shapes)
        self.noise_size = sum(x.size for x in jax.tree.leaves(self.noise_shapes))

    def members(self, weights: tuple[jax.Array, jax.Array]) -> Any:
        """Params from the shared weights, [weight], and each member's noise, [member, noise]."""
        shared, noise = weights
        return self.unravel(shared), self.split_noise(noise)

    def split_noise(self, noise: jax.Array) -> Any:
        return jax.vmap(lambda row: split_like(row, self.noise_shapes))(noise)

    def alone(self, params: Any) -> Any:
        return params, self.split_noise(jnp.zeros((1, self.noise_size)))

    def apply(
        self, params: Any, stats: RunningStats | None, obs: Any, carry: Any
    ) -> tuple[jax.Array, Any]:
        shared, noise = params
        plain = super().apply
        traced, result = jax.make_jaxpr(lambda p: plain(p, stats, obs, carry), return_shape=True)(
            shared
        )
        weights, structure = jax.tree.flatten(shared)
        perturbed = [
            _Perturbed(w, *own) if isinstance(own, Factors) else w + own
            for w, own in zip(weights, structure.flatten_up_to(noise), strict=True)
        ]
        outputs = [_written_out(x) for x in _evaluate(traced, perturbed)]
        return jax.tree.unflatten(jax.tree.structure(result), outputs)


class _Perturbed(NamedTuple):
    shared: jax.Array
    a: jax.Array
    b: jax.Array


def _written_out(x: Any) -> Any:
    return x.shared + x.a @ x.b.T if isinstance(x, _Perturbed) else x


def _evaluate(traced: ClosedJaxpr, arguments: Sequence[Any]) -> list[Any]:
    """Run a traced function. A matrix that is used in any other way than x @ W is written out."""
    jaxpr = traced.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        primitive, options = equation.primitive, equation.params
        inputs = [read(variable) for variable in equation.invars]
        if primitive.name == "jit":
            results = _evaluate(options["jaxpr"], inputs)
        elif primitive.name == "convert_element_type" and isinstance(inputs[0], _Perturbed):
            results = [_Perturbed(*(x.astype(options["new_dtype"]) for x in inputs[0]))]
        elif primitive.name == "dot_general" and _is_dense_layer(inputs[1], options):
            results = [_dense_layer(_written_out(inputs[0]), inputs[1], options)]
        else:
            result = primitive.bind(
                *map(_written_out, inputs), **primitive.get_bind_params(options)
            )
            results = result if primitive.multiple_results else [result]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _is_dense_layer(matrix: Any, options: dict[str, Any]) -> bool:
    (_, contracted), (_, batch) = options["dimension_numbers"]
    return isinstance(matrix, _Perturbed) and len(contracted) == 1 and not batch


def _dense_layer(x: jax.Array, matrix: _Perturbed, options: dict[str, Any]) -> jax.Array:
    (x_axis, matrix_axis), _ = options["dimension_numbers"]
    near, far = (matrix.a, matrix.b) if matrix_axis[0] == 0 else (matrix.b, matrix.a)
    shared = jax.lax.dot_general_p.bind(x, matrix.shared, **options)
    correction = (jnp.tensordot(x, near, (x_axis, (0,)))[..., None, :] * far).sum(-1)
    return shared + correction.astype(shared.dtype)
