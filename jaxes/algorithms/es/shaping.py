"""From fitness to weights that sum to zero. Ties get equal weights and NaN gets the lowest."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def centred_ranks(fitness: jax.Array) -> jax.Array:
    """Ranks spread over [-0.5, 0.5]. Members that tie share the mean of their ranks."""
    fitness = jnp.where(jnp.isfinite(fitness), fitness, -jnp.inf)
    ordered = jnp.sort(fitness)
    below = jnp.searchsorted(ordered, fitness, side="left")
    through = jnp.searchsorted(ordered, fitness, side="right")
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


SHAPINGS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "ranks": centred_ranks,
    "z-scores": z_scores,
}
