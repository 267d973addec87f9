"""Several warps on one element give what vmap gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.compiler.passes import phases, teamwork
from tests.compiler.compare import assert_same, normal
from tests.compiler.lowering.test_rules import CASES
from tests.compiler.targets.emulation import run_as_team


@pytest.fixture(autouse=True)
def share_short_loops_too(monkeypatch):
    monkeypatch.setattr(teamwork, "_LEAST_COST_OF_A_JOINT_LOOP", 4)
    monkeypatch.setattr(teamwork, "_LARGEST_TASK", 2)
    monkeypatch.setattr(phases, "BARRIER", 0)


@pytest.mark.parametrize("name", ["reads", "many writes", "scans", "loops", "branches"])
def test_the_rules_agree_with_vmap(name):
    f, args, rtol, atol = CASES[name]
    args = [x[:6] for x in args]
    expected = jax.tree.leaves(jax.jit(jax.vmap(f))(*args))
    assert_same(run_as_team(jaxes.fuse(f), *args), expected, rtol, atol)


def episode(weights, first, steps, key):
    """An open-ended loop over a dense layer, substeps that swap carries, and a random branch."""

    def substep(pair, _):
        position, speed = pair
        return (speed, 0.5 * position + 0.1 * jnp.roll(speed, 1) * position.mean()), speed[0]

    def step(now):
        time, pair, key = now
        push = jnp.tanh(pair[0] @ weights)
        pair, trace = jax.lax.scan(substep, (pair[0] + push, pair[1]), length=3)
        key, coin = jax.random.split(jax.random.wrap_key_data(key))
        kicked = lambda: jnp.sin(pair[1]) + trace[time % 3]
        speed = jax.lax.cond(jax.random.bernoulli(coin), kicked, lambda: pair[1])
        return time + 1, (pair[0], speed), jax.random.key_data(key)

    return jax.lax.while_loop(lambda now: now[0] < steps, step, (0, (first, -first), key))


@pytest.mark.parametrize("workers", [2, 8])
def test_nested_loops_agree_with_vmap(workers):
    keys = np.arange(12, dtype=np.uint32).reshape(6, 2)
    args = (0.2 * normal(6, 40, 40), normal(6, 40), np.int32([0, 1, 2, 3, 5, 4]), keys)
    expected = jax.tree.leaves(jax.jit(jax.vmap(episode))(*args))
    assert_same(run_as_team(jaxes.fuse(episode), *args, workers=workers), expected, 1e-4, 1e-5)
