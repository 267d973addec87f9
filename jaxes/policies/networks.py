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
        self._freeze_counts("hidden", "layer widths, as in (32, 32)")
        check_choice("activation", self.activation, ACTIVATIONS)
        super().__post_init__()

    @nn.nowrap
    def _freeze_counts(self, field: str, meaning: str) -> None:
        counts = getattr(self, field)
        if not isinstance(counts, Sequence) or isinstance(counts, str):
            raise JaxesError(f"{field} must list {meaning}, not {counts!r}")
        for count in counts:
            check_count(f"each number in {field}", count)
        object.__setattr__(self, field, tuple(counts))  # hashable, for jit

    def features(self, obs: Any) -> jax.Array:
        return flatten(obs)

    def layers(self, x: jax.Array, widths: Sequence[int]) -> jax.Array:
        for width in widths:
            x = ACTIVATIONS[self.activation](dense(width)(x))
        return x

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
        return self.head(self.layers(self.features(obs), self.hidden))


class GRU(Network):
    """Dense layers, then a gated recurrent unit with the last width in `hidden`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.hidden:
            raise JaxesError("a recurrent policy needs at least one hidden width, as in (32,)")

    @nn.nowrap
    def initial_carry(self) -> jax.Array:
        return jnp.zeros(self.hidden[-1])

    @nn.compact
    def __call__(self, obs: Any, carry: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = self.layers(self.features(obs), self.hidden[:-1])
        carry, x = nn.GRUCell(self.hidden[-1])(carry, x)
        return self.head(x), carry


class Convolutional(Network):
    """Unpadded convolutions over each image, [height, width] or [height, width, channel].

    The other parts of a Dict observation join the images' features.
    """

    hidden: Sequence[int] = (32,)
    channels: Sequence[int] = (16,)
    kernels: Sequence[int] = (3,)
    strides: Sequence[int] = (1,)

    def __post_init__(self) -> None:
        for field in ("channels", "kernels", "strides"):
            self._freeze_counts(field, "a number for each convolution, as in (3,)")
        if not len(self.channels) == len(self.kernels) == len(self.strides) > 0:
            raise JaxesError(
                "channels, kernels and strides need one number each for every convolution, not "
                f"{self.channels}, {self.kernels} and {self.strides}"
            )
        super().__post_init__()

    def features(self, obs: Any) -> jax.Array:
        parts = jax.tree.leaves(obs)
        if not any(part.ndim in (2, 3) for part in parts):
            shapes = ", ".join(str(part.shape) for part in parts)
            raise JaxesError(
                f"{type(self).__name__} needs an image of shape (height, width, channels), but the "
                f"observation has the shape {shapes}; use the policy mlp or gru"
            )
        return flatten([self._convolve(x) if x.ndim in (2, 3) else x for x in parts])

    def _convolve(self, image: jax.Array) -> jax.Array:
        x = jnp.atleast_3d(image)
        for channels, size, stride in zip(self.channels, self.kernels, self.strides, strict=True):
            if size > min(x.shape[:2]):
                raise JaxesError(
                    f"an image of shape {image.shape} is too small for the kernels {self.kernels}; "
                    "use smaller ones, or the policy mlp or gru"
                )
            x = ACTIVATIONS[self.activation](nn.Conv(channels, (size, size), stride, "VALID")(x))
        return x


class Conv(Convolutional, MLP):
    """Convolutions (`channels`, `kernels`, `strides`), then an MLP."""


class ConvGRU(Convolutional, GRU):
    """Convolutions (`channels`, `kernels`, `strides`), then a GRU."""


NETWORKS: dict[str, type[Network]] = {"mlp": MLP, "gru": GRU, "conv": Conv, "convgru": ConvGRU}


def dense(width: int) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.lecun_uniform())


def flatten(obs: Any) -> jax.Array:
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(obs)])
