"""The built-in flax networks."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxes.errors import JaxesError, check_choice, check_count

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "tanh": nn.tanh,
    "relu": nn.relu,
    "silu": nn.silu,
}


class Network(nn.Module):
    """A built-in network. Its fields are plain values, so a run can store them as text."""

    hidden: Sequence[int] = (32, 32)
    activation: str = "tanh"
    outputs: int | None = None  # filled in from the environment's action space

    def __post_init__(self) -> None:
        if not isinstance(self.hidden, Sequence):
            raise JaxesError(f"hidden must list layer widths, as in (32, 32), not {self.hidden!r}")
        for width in self.hidden:
            check_count("each hidden width", width)
        check_choice("activation", self.activation, ACTIVATIONS)
        object.__setattr__(self, "hidden", tuple(self.hidden))  # hashable, for jit
        super().__post_init__()

    def head(self, x: jax.Array) -> jax.Array:
        if self.outputs is None:
            raise JaxesError(
                "this network has no size yet; use jaxes.init_params(env, policy, key)"
            )
        return dense(self.outputs)(x)


class MLP(Network):
    """Dense layers of the widths in `hidden`, over the flattened observation."""

    @nn.compact
    def __call__(self, obs: Any) -> jax.Array:
        x = flatten(obs)
        for width in self.hidden:
            x = ACTIVATIONS[self.activation](dense(width)(x))
        return self.head(x)


NETWORKS: dict[str, type[Network]] = {"mlp": MLP}


def dense(width: int) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.lecun_uniform())


def flatten(obs: Any) -> jax.Array:
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(obs)])
