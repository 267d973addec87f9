"""The running statistics that observations and rewards are scaled by."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxes.policies import Moments, RunningStats
from jaxes.sharding.devices import Devices

_OUTLIER = 1000.0  # standard deviations
_LEAST_STD = 1.0


def moments_of(samples: Any, keep: jax.Array, devices: Devices) -> Moments:
    """The moments, over all devices, of the `samples` for which `keep` is true."""
    here = Moments.each(samples, keep.shape).pooled(keep)
    return devices.gather(here).pooled(jnp.ones(devices.count(), bool))


def absorb(stats: RunningStats, samples: Any, keep: jax.Array, devices: Devices) -> RunningStats:
    """`stats` updated with every device's `samples` [time, env, ...] for which `keep` is true.

    Outliers are first pulled in. Physics that blows up can give 1e15 in one iteration and NaN
    only in the next, and that one sample would dwarf all the others for the rest of the run.
    """

    def pull_in(x: jax.Array, mean: jax.Array, variance: jax.Array) -> jax.Array:
        std = jnp.maximum(jnp.sqrt(variance[0]), _LEAST_STD)
        reach = jnp.where(stats.samples[0] > 0, _OUTLIER * std, jnp.inf)
        return jnp.clip(x, mean[0] - reach, mean[0] + reach)

    samples = jax.tree.map(pull_in, samples, stats.mean, stats.variance)
    return stats.update(moments_of(samples, keep, devices))


def typical_size(stats: RunningStats) -> jax.Array:
    """The root mean square, or 1 while all samples are zero.

    The standard deviation would vanish where every episode earns nearly the same.
    """
    size = jnp.hypot(stats.mean[0], jnp.sqrt(stats.variance[0]))
    return jnp.where(size > 0, size, 1)
