"""What every algorithm promises, on one device."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.algorithms.es import es, strategy_names
from jaxes.algorithms.ppo import ppo
from jaxes.policies import GRU, MLP
from jaxes.settings.es import MUTATIONS
from tests.algorithms.es.probes import (
    AIMING,
    assert_trees_close,
    assert_trees_equal,
)

LINEAR, SMALL = MLP(hidden=()), MLP(hidden=(3,))
CLIMBING = {"sigma": 0.3, "learning_rate": 0.1}
WIDE = {"sigma": 1.0}
PPO = {"num_envs": 16, "unroll": 4, "epochs": 2, "minibatches": 2, "learning_rate": 0.03}
OWN_SETTINGS = {
    **dict.fromkeys(
        ("openai-es", "open-es", "ars", "asebo", "esmc", "guided-es", "pgpe"), CLIMBING
    ),
    "diffusion-evolution": WIDE | {"strategy_args": {"num_generations": 40}},
    "evotf-es": {"strategy_args": {"max_context_len": 4}},
    **dict.fromkeys(("random-search", "gradientless-descent", "pso"), WIDE),
}
# Each case is the algorithm's name, the policy and the settings.
CASES = {name: (name, LINEAR, OWN_SETTINGS.get(name, {})) for name in strategy_names()} | {
    **{name: ("openai-es", SMALL, CLIMBING | {"mutation": name}) for name in MUTATIONS[1:]},
    "safe-ga": ("simple-ga", SMALL, {"mutation": "sm-g-sum", "sigma": 0.1}),
    "low-rank": ("openai-es", SMALL, CLIMBING | {"rank": 1}),
    "recurrent": ("openai-es", GRU(hidden=(2,)), CLIMBING | {"mutation": "sm-g-so"}),
    "ppo": ("ppo", SMALL, PPO),
}
# Compiling a second program for every case would double the time. These cover each code path.
VMAPPED = ("openai-es", "cma-es", "pgpe", "pso", "safe-ga", "sm-r", "low-rank", "recurrent", "ppo")
KEYS = jax.random.split(jax.random.key(0))
ITERATIONS = 40


def build(name, policy, settings):
    if name == "ppo":
        return ppo(AIMING, policy, engine="vmap", **settings)
    # Several episodes, or a strategy that keeps its best member would keep a lucky one.
    shared = {"population": 16, "episodes": 16, "sigma": 0.2}
    return es(AIMING, policy, name, engine="vmap", **shared | settings)


class Trained(NamedTuple):
    algo: Any
    step: Any
    states: list  # for each of KEYS, before and after every iteration
    metrics: list


@pytest.fixture(scope="module", params=CASES)
def trained(request):
    return train(request.param)


@functools.cache
def train(case):
    algo = build(*CASES[case])
    init, step = jax.jit(algo.init), jax.jit(algo.step)
    states, metrics = [[init(key)] for key in KEYS], [[] for _ in KEYS]
    for history, log in zip(states, metrics, strict=True):
        for _ in range(ITERATIONS):
            state, row = step(history[-1])
            history.append(state)
            log.append(row)
    return Trained(algo, step, states, metrics)


def test_it_raises_the_return(trained):
    score = lambda state: jaxes.evaluate(trained.algo.agent(state), AIMING, 32).return_mean
    for history in trained.states:
        assert score(history[-1]) > 0.5 * score(history[0])  # returns are negative, and 0 is best


def test_the_metrics_are_consistent_scalars(trained):
    row = trained.metrics[0][-1]
    assert all(np.shape(value) == () for value in row.values())
    assert row["return_min"] <= row["return_mean"] + 1e-5 <= row["return_max"] + 2e-5
    assert row["env_steps"] == (64 if trained.algo.name == "ppo" else 512)
    assert row["failed"] == 0
    assert not row["all_failed"]


def test_nothing_retraces(trained):
    first, last = trained.states[0][0], trained.states[0][-1]
    assert jax.tree.map(jax.typeof, first) == jax.tree.map(jax.typeof, last)
    assert trained.step._cache_size() == 1


def test_it_traces_under_scan_and_vmap(trained):
    scan = lambda state: jax.lax.scan(lambda s, _: trained.algo.step(s), state, length=3)[1]
    states = jax.tree.map(lambda *x: np.stack(x), *(history[0] for history in trained.states))
    assert jax.eval_shape(jax.vmap(scan), states)["return_mean"].shape == (2, 3)


@pytest.mark.parametrize("case", VMAPPED)
def test_a_scan_over_vmapped_seeds_equals_separate_loops(case):
    trained = train(case)
    algo = trained.algo
    scan = lambda key: jax.lax.scan(lambda s, _: algo.step(s), algo.init(key), length=3)[1]
    together = jax.jit(jax.vmap(scan))(KEYS)
    for name, values in together.items():
        apart = [[row[name] for row in log[:3]] for log in trained.metrics]
        assert_trees_close(values, np.array(apart), rtol=2e-3, atol=1e-4)
    assert together["return_mean"][0, -1] != together["return_mean"][1, -1]


def test_a_resume_from_plain_arrays_is_exact(trained):
    history = trained.states[0]
    saved = [np.array(leaf) for leaf in jax.tree.leaves(history[ITERATIONS // 2])]
    state = jax.tree.unflatten(jax.tree.structure(history[0]), map(jnp.asarray, saved))
    for _ in range(ITERATIONS // 2):
        state, _ = trained.step(state)
    assert_trees_equal(state, history[-1])


def test_its_settings_rebuild_it(trained):
    algo = trained.algo
    again = build(algo.name, algo.policy.module, dataclasses.asdict(algo.settings))
    assert (again.name, again.settings, again.custom) == (algo.name, algo.settings, ())
