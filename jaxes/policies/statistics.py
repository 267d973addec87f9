"""Running means and variances of observations."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

_CLIP = 10.0  # standard deviations
_ROUNDING = 4  # a feature that varies by fewer units in the last place than this is constant


class Moments(NamedTuple):
    """The statistics of some samples. All but `samples` have one sample's structure."""

    samples: jax.Array
    mean: Any
    squares: Any  # sum of squared distances from the mean
    non_binary: Any  # sum of (x - x^2)^2, which is zero only if every sample is 0 or 1

    @classmethod
    def empty(cls, sample: Any, may_be_flags: Any = True) -> "Moments":
        """A part that may not be flags has one number as its `non_binary`, which saves time."""
        zeros = jax.tree.map(jnp.zeros_like, sample)
        wanted = jax.tree.broadcast(may_be_flags, sample)
        non_binary = jax.tree.map(
            lambda x, each: x if each else jnp.ones((), x.dtype), zeros, wanted
        )
        return cls(jnp.zeros((), jnp.int32), zeros, zeros, non_binary)

    @classmethod
    def each(cls, samples: Any, shape: tuple[int, ...]) -> "Moments":
        """A batch of moments of one sample each. `shape` is the samples' leading axes."""
        zeros = jax.tree.map(jnp.zeros_like, samples)
        return cls(jnp.ones(shape), samples, zeros, jax.tree.map(_non_binary, samples))

    def add(self, sample: Any) -> "Moments":
        """Welford's update, which loses nothing when the mean dwarfs the spread."""
        samples = self.samples + 1
        share = 1 / samples.astype(float)
        mean = jax.tree.map(lambda m, x: m + (x - m) * share, self.mean, sample)
        squares = jax.tree.map(
            lambda s, x, old, new: s + (x - old) * (x - new), self.squares, sample, self.mean, mean
        )
        non_binary = jax.tree.map(
            lambda s, x: s + _non_binary(x) if s.shape == x.shape else s, self.non_binary, sample
        )
        return Moments(samples, mean, squares, non_binary)

    def pooled(self, keep: jax.Array) -> "Moments":
        """Merge a batch of moments, of `keep`'s shape, leaving out those where it is false."""
        axes = tuple(range(keep.ndim))
        counts = jnp.where(keep, self.samples, 0).astype(float)
        total = counts.sum()

        def kept_sum(x: jax.Array, weights: jax.Array) -> jax.Array:
            weights = weights.reshape(weights.shape + (1,) * (x.ndim - keep.ndim))
            return jnp.where(weights > 0, weights * x, 0).sum(axes)

        shares = counts / jnp.maximum(total, 1)
        rough = jax.tree.map(lambda m: kept_sum(m, shares), self.mean)
        # A second pass removes the first's rounding, so a constant feature's mean is exact.
        mean = jax.tree.map(lambda m, r: r + kept_sum(m - r, shares), self.mean, rough)
        squares = jax.tree.map(
            lambda s, m, centre: (
                kept_sum(s, jnp.sign(counts)) + kept_sum((m - centre) ** 2, counts)
            ),
            self.squares,
            self.mean,
            mean,
        )
        non_binary = jax.tree.map(lambda s: kept_sum(s, jnp.sign(counts)), self.non_binary)
        return Moments(total, mean, squares, non_binary)


class RunningStats(NamedTuple):
    """Statistics over a whole run.

    `samples`, `mean` and `variance` have a leading axis of two: a value and its rounding error.
    Without the second, float32 stops moving once a batch is less than 1e-7 of all samples so far.
    """

    samples: jax.Array
    mean: Any
    variance: Any
    flags: Any  # true for a feature that has only been 0 or 1
    floor: jax.Array  # added to each variance; 0, except in statistics from jaxes 0.1

    @classmethod
    def empty(cls, sample: Any) -> "RunningStats":
        def zeros() -> Any:
            return jax.tree.map(lambda x: jnp.zeros((2, *x.shape), x.dtype), sample)

        flags = jax.tree.map(lambda x: jnp.ones(x.shape, bool), sample)
        return cls(jnp.zeros(2), zeros(), zeros(), flags, jnp.zeros(()))

    def update(self, batch: Moments) -> "RunningStats":
        """Chan's merge. A feature whose batch has overflowed keeps the statistics that it had."""
        samples = _accumulate(self.samples, batch.samples)
        share = batch.samples / jnp.maximum(samples[0], 1)

        def merge(mean: Any, variance: Any, batch_mean: Any, squares: Any) -> tuple[Any, Any]:
            shift = (batch_mean - mean[0]) - mean[1]
            spread = squares / jnp.maximum(batch.samples, 1) + (1 - share) * shift * shift
            finite = jnp.isfinite(spread)
            return (
                _accumulate(mean, jnp.where(finite, share * shift, 0)),
                _accumulate(variance, jnp.where(finite, share * (spread - variance[0]), 0)),
            )

        parts = (self.mean, self.variance, batch.mean, batch.squares)
        return RunningStats(
            samples,
            jax.tree.map(lambda *leaves: merge(*leaves)[0], *parts),
            jax.tree.map(lambda *leaves: merge(*leaves)[1], *parts),
            jax.tree.map(lambda flags, new: flags & (new == 0), self.flags, batch.non_binary),
            self.floor,
        )

    def of_part(self, index: int) -> "RunningStats":
        """The statistics of one array, where a sample is a list of arrays."""
        parts = (self.mean[index], self.variance[index], self.flags[index])
        return RunningStats(self.samples, *parts, self.floor)

    def normalize(self, sample: Any) -> Any:
        """Standardise a sample. A flag passes unchanged, and any other constant becomes zero.

        Until the first update, the whole sample passes unchanged.
        """
        started = self.samples[0] > 0
        limit = jnp.where(started, _CLIP, jnp.inf)

        def standardise(x: jax.Array, mean: Any, variance: Any, flags: jax.Array) -> jax.Array:
            rounding = _ROUNDING * jnp.finfo(mean.dtype).eps * mean[0]
            varies = (variance[0] > rounding**2) | (self.floor > 0)
            scale = jnp.where(varies, jax.lax.rsqrt(variance[0] + self.floor), 0)
            raw = flags | ~started
            centred = x - jnp.where(raw, 0, mean[0])
            return jnp.clip(centred * jnp.where(raw, 1, scale), -limit, limit)

        return jax.tree.map(standardise, sample, self.mean, self.variance, self.flags)


def _non_binary(x: jax.Array) -> jax.Array:
    return (x - x * x) ** 2


def _accumulate(pair: jax.Array, amount: jax.Array) -> jax.Array:
    """Add to a (value, error) pair with Knuth's two-sum."""
    addend = (pair[1] + amount).astype(pair.dtype)
    total = pair[0] + addend
    taken = total - pair[0]
    return jnp.stack([total, (pair[0] - (total - taken)) + (addend - taken)])
