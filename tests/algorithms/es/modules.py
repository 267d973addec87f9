"""Modules as a user would write them, for two observations and two outputs."""

import flax.linen as nn
import jax.numpy as jnp
from flax import nnx


class LinenNet(nn.Module):
    @nn.compact
    def __call__(self, obs):
        x = nn.BatchNorm(use_running_average=True)(nn.Dense(5)(obs))
        x = nn.relu(nn.LayerNorm()(x))
        tied = self.param("tied", nn.initializers.normal(0.5), (3, 5))
        return nn.Dense(2, use_bias=False)(jnp.einsum("i,oi->o", x, tied) + tied[:, 0])


class LinenLSTM(nn.Module):
    def initial_carry(self):
        return jnp.zeros(3), jnp.zeros(3)

    @nn.compact
    def __call__(self, obs, carry):
        carry, x = nn.LSTMCell(3)(carry, obs)
        return nn.Dense(2)(x), carry


class NNXNet(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.layers = nnx.List([nnx.Linear(2, 5, rngs=rngs), nnx.Linear(5, 2, rngs=rngs)])

    def __call__(self, obs):
        return self.layers[1](nnx.tanh(self.layers[0](obs)))


class NNXGRU(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.cell, self.head = nnx.GRUCell(2, 3, rngs=rngs), nnx.Linear(3, 2, rngs=rngs)

    def initial_carry(self):
        return jnp.zeros(3)

    def __call__(self, obs, carry):
        carry, x = self.cell(carry, obs)
        return self.head(x), carry


MODULES = [LinenNet, LinenLSTM, NNXNet, NNXGRU]
