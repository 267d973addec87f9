"""MAP-Elites on Ant: for each place on the floor, the gait that ends there with the least effort.

    pip install 'jaxes[qd]'
    python scripts/map_elites.py --out archive.png

pyribs keeps the archive and proposes weights. `jaxes.rollout` plays them, and sums the descriptors
inside its kernel.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from ribs.archives import GridArchive
from ribs.emitters import IsoLineEmitter
from ribs.schedulers import Scheduler

import jaxes

POLICY = jaxes.MLP(hidden=(32,))
BATCH, STEPS, CELLS = 256, 250, 40
REACH = 60.0  # metres from the start, each way
FAILED = -4.0 * STEPS  # the quality of full effort with no step upright; pyribs refuses NaN


def player(env: Any, unravel: Callable[..., Any], engine: str, key: jax.Array) -> Any:
    """A function from weights [member, weight] to qualities [member] and places [member, 2]."""

    def measure(step: Any) -> dict[str, jax.Array]:
        metrics = step.metrics
        velocity = jnp.stack([metrics["x_velocity"], metrics["y_velocity"]])
        # Ant's reward without its term for running forward: staying upright, less the effort.
        quality = step.reward - metrics["reward_forward"]
        return {"place": velocity * env.stock.dt, "quality": quality}

    @jax.jit
    def play(weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        # One key for all generations, so that no elite holds its cell by a lucky start.
        params, options = jax.vmap(unravel)(weights), {"max_steps": STEPS, "engine": engine}
        played = jaxes.rollout(env, POLICY, params, key, measure=measure, **options)
        sound = jnp.isfinite(played.returns)
        quality = jnp.where(sound, played.measured["quality"], FAILED)
        return quality[:, 0], jnp.where(sound, played.measured["place"][:, 0], 0)

    return play


def generations(engine: str = "auto", seed: int = 0) -> Iterator[GridArchive]:
    """The archive after each generation, without end."""
    env, (weights_key, play_key) = (
        jaxes.make_env("brax:ant"),
        jax.random.split(jax.random.key(seed)),
    )
    _, unravel = ravel_pytree(jaxes.init_params(env, POLICY, weights_key))
    first = jax.vmap(lambda key: ravel_pytree(jaxes.init_params(env, POLICY, key))[0])(
        jax.random.split(weights_key, BATCH)
    )
    archive = GridArchive(
        solution_dim=first.shape[1],
        dims=(CELLS, CELLS),
        ranges=[(-REACH, REACH)] * 2,
        dtype=np.float32,
        seed=seed,
    )
    emitter = IsoLineEmitter(
        archive,
        initial_solutions=np.asarray(first),
        iso_sigma=0.02,
        line_sigma=0.2,
        batch_size=BATCH,
        seed=seed,
    )
    scheduler, play = Scheduler(archive, [emitter]), player(env, unravel, engine, play_key)
    while True:
        scheduler.tell(*jax.device_get(play(scheduler.ask())))
        yield archive


def draw(archive: GridArchive, out: str) -> None:
    from matplotlib.figure import Figure
    from ribs.visualize import grid_archive_heatmap

    axes = Figure(figsize=(6, 5), layout="constrained").subplots()
    label = {"label": "quality: steps upright, less effort"}
    grid_archive_heatmap(archive, axes, aspect="equal", cmap="viridis", cbar_kwargs=label)
    axes.set(title="Ant's elites, by where they end", xlabel="x (m)", ylabel="y (m)")
    axes.figure.savefig(out, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--iterations", type=int, default=500, help="generations")
    parser.add_argument("--engine", default="auto", choices=("auto", "fused", "vmap"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="map_elites.png", help="the picture of the archive")
    args = parser.parse_args()
    if args.iterations < 2:
        parser.error("--iterations must be at least 2")

    search = generations(args.engine, args.seed)
    next(search)  # the first generation compiles
    started = time.perf_counter()
    for done, archive in zip(range(2, args.iterations + 1), search, strict=False):
        if done % 100 == 0 or done == args.iterations:
            rate = (done - 1) * BATCH / (time.perf_counter() - started)
            print(
                f"generation {done}: {len(archive)} of {archive.cells} cells, "
                f"mean quality {archive.stats.obj_mean:.1f}, {rate:,.0f} evaluations/s",
                flush=True,
            )
    draw(archive, args.out)
    print(f"wrote {args.out}")


if __name__ == "__main__":
    main()
