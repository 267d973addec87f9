"""From fitness to weights that sum to zero. Ties get equal weights and NaN gets the lowest."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def centred_ranks(fitness: jax.Array) -> jax.Array:
    """Ranks spread over [-0.5, 0.5]. Members that tie share the mean of their ranks."""
    order = _as_ordered_integers(jnp.where(jnp.isfinite(fitness), fitness, -jnp.inf))
    ordered = jnp.sort(order, stable=False)
    # As a loop, each step of the search would be several launches on a GPU.
    below = jnp.searchsorted(ordered, order, side="left", method="scan_unrolled")
    through = jnp.searchsorted(ordered, order, side="right", method="scan_unrolled")
    return (below + through - fitness.size) / (2 * (fitness.size - 1))


def z_scores(fitness: jax.Array) -> jax.Array:
    """Standard scores. A failure counts as one standard deviation below the worst other member."""
    sound = jnp.isfinite(fitness)
    # Measured from the worst, equal values are exactly zero; rounding cannot tell them apart.
    gain = jnp.where(sound, fitness - fitness.min(where=sound, initial=jnp.inf), 0)
    gain = gain / jnp.where(gain.max() > 0, gain.max(), 1)  # its square must not overflow
    spread = gain.std(where=sound)
    gain = jnp.where(sound, gain, -jnp.where(spread > 0, spread, 1))
    return (gain - gain.mean()) / jnp.where(gain.std() > 0, gain.std(), 1)


def failures_last(fitness: jax.Array) -> jax.Array:
    """Raw fitness, with a failure as far below the worst other member as the best is above."""
    sound = jnp.isfinite(fitness)
    worst = fitness.min(where=sound, initial=jnp.inf)
    spread = fitness.max(where=sound, initial=-jnp.inf) - worst
    return jnp.where(sound, fitness, worst - jnp.maximum(spread, 1e-3 * (1 + jnp.abs(worst))))


def _as_ordered_integers(x: jax.Array) -> jax.Array:
    """Integers in the order of the floats `x`. XLA sorts and searches them three times as fast."""
    bits = jax.lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
    return jnp.where(bits < 0, jnp.iinfo(bits.dtype).min - bits, bits)


SHAPINGS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "ranks": centred_ranks,
    "z-scores": z_scores,
}
