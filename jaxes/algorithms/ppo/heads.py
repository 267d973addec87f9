"""Further linear layers beside a policy's last one, for the value or the standard deviations."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.errors import JaxesError
from jaxes.policies import Policy, RunningStats


class Head(NamedTuple):
    kernel: jax.Array  # [feature, output]
    bias: jax.Array  # [output]

    @classmethod
    def zeros(cls, features: int, outputs: int) -> "Head":
        return cls(jnp.zeros((features, outputs)), jnp.zeros(outputs))

    def __call__(self, features: jax.Array) -> jax.Array:
        return features @ self.kernel + self.bias


def apply_with_features(
    policy: Policy, params: Any, stats: RunningStats | None, obs: Any, carry: Any
) -> tuple[jax.Array, Any, jax.Array]:
    """`policy.apply`, and the inputs of its last matrix product, [feature].

    They are read from the traced program, so any module serves and its weights keep their form.
    """
    trace = jax.make_jaxpr(lambda: policy.apply(params, stats, obs, carry), return_shape=True)
    closed, shapes = trace()
    products: list[Any] = [x for x in closed.jaxpr.eqns if x.primitive is jax.lax.dot_general_p]
    if not products:
        raise JaxesError(
            "shared_network and std_from_obs read the inputs of the policy's last dense layer, "
            f"and {type(policy.module).__name__} has none outside a jit or a loop; add one"
        )
    inputs = min(products[-1].invars, key=lambda operand: operand.aval.size)
    jaxpr = closed.jaxpr.replace(
        outvars=[*closed.jaxpr.outvars, inputs],
        debug_info=closed.jaxpr.debug_info.with_unknown_names(),
    )
    *results, features = jax.core.eval_jaxpr(jaxpr, closed.consts)
    outputs, carry = jax.tree.structure(shapes).unflatten(results)
    return outputs, carry, features.ravel().astype(float)


def count_features(policy: Policy) -> int:
    def features(params: Any) -> jax.Array:
        obs, carry = policy.blank_observation(), policy.initial_carry()
        return apply_with_features(policy, params, None, obs, carry)[2]

    return jax.eval_shape(features, policy.param_shapes).size
