"""Four devices give the result of one. JAX fixes their number at its start, hence the process."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from jaxes.algorithms.ppo import PPOState
from jaxes.envs import Box, Discrete
from jaxes.policies import GRU, MLP
from tests.algorithms.ppo.probes import Probe, assert_trees_close, run, small_ppo

ITERATIONS = 4


def build(policy, action_space, **arguments):
    def reward(state, action):
        return jnp.where(state.cue > 0.8, jnp.nan, -((action - state.cue) ** 2).sum())

    env = Probe(reward, terminates=lambda s: s.time >= 4 + 3 * s.cue, action_space=action_space)
    # Adam would hide a gradient that is summed where it should be averaged.
    optimizer = optax.sgd(0.1)
    return small_ppo(env, policy, max_steps=5, optimizer=optimizer, max_grad_norm=0, **arguments)


def alone_and_shared():
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    mesh = jax.make_mesh((4,), ("device",), (AxisType.Auto,))
    specs, key, results = PPOState(*[P()] * 6, envs=P("device")), jax.random.key(0), {}

    task = (MLP(hidden=(8,)), Box(-1, 1, (2,)))
    algo = build(*task, axis_name="device", engine="fused")
    init = jax.jit(jax.shard_map(algo.init, mesh=mesh, in_specs=P(), out_specs=specs))
    step = jax.shard_map(algo.step, mesh=mesh, in_specs=(specs,), out_specs=(specs, P()))
    shared = jax.jit(lambda s: jax.lax.scan(lambda s, _: step(s), s, length=ITERATIONS))(init(key))
    alone = run(build(*task), ITERATIONS)
    results["shard_map"] = alone, shared

    algo = build(*task, axis_name="device")
    whole = functools.partial(run, algo, ITERATIONS)
    whole = jax.shard_map(whole, mesh=mesh, in_specs=P(), out_specs=(specs, P()))
    results["shard_map around a loop"] = alone, jax.jit(whole)(key)

    task = (GRU(hidden=(4,)), Discrete(2))
    algo = build(*task, axis_name="device")
    each = jax.pmap(lambda _: run(algo, ITERATIONS), "device")(jnp.arange(4))
    state, metrics = jax.tree.map(lambda x: x[3], jax.device_get(each))
    envs = jax.tree.map(np.concatenate, jax.device_get(each[0].envs))
    results["pmap"] = run(build(*task), ITERATIONS), (state._replace(envs=envs), metrics)
    return jax.device_get(results)


@pytest.fixture(scope="module")
def results():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(alone_and_shared).result()


@pytest.mark.parametrize("how", ["shard_map", "shard_map around a loop", "pmap"])
def test_four_devices_equal_one(results, how):
    alone, shared = results[how]
    assert alone[1]["failed"].sum() > 0
    assert_trees_close(shared, alone, rtol=1e-4, atol=1e-4)
