"""Random minibatches of an iteration's steps, the same ones on any number of devices."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.errors import JaxesError
from jaxes.settings.ppo import PPOSettings
from jaxes.sharding.devices import Devices


def minibatch_indices(
    key: jax.Array, samples: int, minibatches: int, devices: Devices
) -> jax.Array:
    """The indices of so many samples, shuffled into [minibatch, sample].

    Each block of consecutive indices gives one, at random, to each minibatch. So no sample has to
    move to another device, and no long array is sorted.
    """
    order_key, turn_key = jax.random.split(key)
    blocks = samples // minibatches
    # A key's own bits are random already, and drawing from it would take four times as long.
    turns = (jax.random.key_data(devices.keys(turn_key, blocks))[:, 0] % minibatches).astype(int)
    order = jax.random.permutation(order_key, minibatches)
    places = order[(jnp.arange(minibatches)[:, None] + turns) % minibatches]
    return jnp.arange(blocks) * minibatches + places


def take_steps(tree: Any, indices: jax.Array) -> Any:
    """Single steps of [time, env, ...] as [1, sample, ...]. An index is env * unroll + time."""

    def take(x: jax.Array) -> jax.Array:
        steps, envs = x.shape[:2]
        flat = x.reshape(steps * envs, *x.shape[2:])
        rows = indices % steps * envs + indices // steps
        return flat.at[rows].get(mode="promise_in_bounds")[None]

    return jax.tree.map(take, tree)


def check_sizes(settings: PPOSettings, recurrent: bool, devices: int) -> None:
    """Refuse sizes that do not divide. A recurrent network's sample is a whole unroll."""
    envs, minibatches = settings.num_envs, settings.minibatches
    samples_each = 1 if recurrent else settings.unroll
    unit = devices * minibatches // math.gcd(minibatches, samples_each)
    if envs % unit == 0:
        return
    what = f"{envs} environments" + ("" if recurrent else f" of {settings.unroll} steps")
    why = " for a recurrent network" if recurrent else ""
    where = f" on {devices} devices" if devices > 1 else ""
    below = envs // unit * unit
    nearest = " or ".join(str(size) for size in (below, below + unit) if size)
    raise JaxesError(
        f"{what} do not divide into {minibatches} minibatches{why}{where}; "
        f"set num_envs to {nearest}"
    )
