"""Small runs to compare across devices. As a program, each process prints their results."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec

import jaxes

ITERATIONS = 4
POLICY = {"hidden": (3,)}
# Importing evosax starts JAX, so `jaxes.es` must not be touched before the cluster is joined.
es = lambda *args, **settings: jaxes.es(*args, tuned=False, **settings)
ppo = lambda *args, **settings: jaxes.ppo(*args, tuned=False, **settings)
# No population divides by four.
JOBS = {
    "openai-es": lambda **on: es(
        "Pendulum-v1", jaxes.MLP(**POLICY), population=10, episodes=2, max_steps=15, **on
    ),
    "cma-es": lambda **on: es(
        "Pendulum-v1", jaxes.MLP(**POLICY), "cma-es", population=7, max_steps=15, **on
    ),
    "brax": lambda **on: es(
        "brax:inverted_pendulum", jaxes.MLP(**POLICY), population=6, max_steps=5, **on
    ),
    "ppo": lambda **on: ppo(
        "Pendulum-v1", jaxes.MLP(**POLICY), num_envs=8, unroll=8, minibatches=2, max_steps=6, **on
    ),
    "gym": lambda **on: es(
        jaxes.make_env("gym:Pendulum-v1", workers=1),
        jaxes.MLP(**POLICY),
        population=6,
        max_steps=15,
        **on,
    ),
}


def summary(agent, metrics):
    numbers, _ = ravel_pytree(
        (agent.params, agent.stats, metrics["return_mean"], metrics["env_steps"])
    )
    return np.asarray(numbers).tolist()


def stepped(algo):
    """Weights, statistics and metrics after a few iterations."""
    state, step = jax.jit(algo.init)(jax.random.key(0)), jax.jit(algo.step)
    for _ in range(ITERATIONS):
        state, metrics = step(state)
    assert step._cache_size() == 1
    return summary(*jax.device_get((algo.agent(state), metrics)))


def in_the_users_own_map():
    algo, key = JOBS["openai-es"](axis_name="mine"), jax.random.key(0)

    def run(algo):
        state, metrics = jax.lax.scan(lambda s, _: algo.step(s), algo.init(key), length=ITERATIONS)
        return algo.agent(state), jax.tree.map(lambda x: x[-1], metrics)

    mesh, everywhere = Mesh(np.array(jax.devices()), "mine"), PartitionSpec()
    mapped = jax.shard_map(lambda: run(algo), mesh=mesh, in_specs=(), out_specs=everywhere)
    default = JOBS["openai-es"]()  # its own mesh gives way to the user's

    def last_of_pmap(algo):
        results = jax.pmap(lambda _: run(algo), "mine")(np.arange(jax.device_count()))
        return summary(*jax.tree.map(lambda x: np.asarray(x)[-1], results))

    with jax.set_mesh(jax.make_mesh((2, 2), ("rows", "columns"))):
        under_set_mesh = jax.device_get(jax.jit(lambda: run(default))())
    return {
        "set_mesh": summary(*under_set_mesh),
        "shard_map": summary(*jax.jit(mapped)()),
        "pmap": last_of_pmap(algo),
        "pmap without axis_name": last_of_pmap(default),
    }


if __name__ == "__main__":
    jaxes.join_cluster()
    from jaxes.algorithms.es import openai_es

    openai_es._LEAST_NOISE_TO_DIVIDE = 15  # of four devices' jobs, only the first divides its noise
    results = {name: stepped(job()) for name, job in JOBS.items()}
    if jax.process_count() == 1:
        results |= in_the_users_own_map()
    results["devices"] = JOBS["cma-es"]().devices.mesh.size
    Path(sys.argv[1], f"{jax.process_index()}.json").write_text(json.dumps(results))
