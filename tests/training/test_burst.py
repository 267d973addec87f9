import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxes.training.burst import Plan, run_burst


@pytest.mark.parametrize("seeds", [None, 2])
def test_an_evaluation_runs_only_when_it_is_due(seeds):
    """XLA would gladly move one out of its loop, and a host simulator takes seconds over it."""
    evaluated = []

    def score(x):
        evaluated.append(np.max(x))
        return x

    def step(state):
        return (
            {"x": state["x"] + 1},
            {"all_failed": jnp.bool_(False), "env_steps": jnp.int32(1)},
            False,
        )

    def evaluate(state):
        x = state["x"]
        return state, jax.pure_callback(score, x, x, vmap_method="broadcast_all"), {}

    def burst(x, plan):
        return run_burst(step, evaluate, {"x": x}, plan)

    run = jax.jit(burst if seeds is None else jax.vmap(burst))
    for count, expected in ((2, []), (8, [3, 7])):
        arguments = (0.0, Plan(count, 3, 4, np.inf))
        jax.block_until_ready(run(*jax.tree.map(lambda x: jnp.full(seeds or (), x), arguments)))
        assert evaluated == expected
