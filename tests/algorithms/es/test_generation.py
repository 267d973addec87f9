import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxes
from jaxes.algorithms.es.generation import count_steps
from jaxes.policies import GRU, MLP
from tests.algorithms.es.probes import (
    KEY,
    aiming,
    assert_trees_close,
    assert_trees_equal,
    run,
    small_es,
)

KINDS = {
    "openai-es": {},
    "cma-es": {"strategy": "cma-es"},
    "safe-ga": {"strategy": "simple-ga", "mutation": "sm-g-sum"},
    "low-rank": {"rank": 1},
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def test_the_same_seed_gives_the_same_result():
    state, metrics = run(small_es(), 4)
    assert_trees_equal(run(small_es(), 4, jax.random.PRNGKey(0)), (state, metrics))


def test_members_share_seeds_that_change_with_the_generation():
    luck = aiming(reward=lambda state, action: state.cue)
    _, metrics = run(small_es(luck, episodes=3), 4)
    np.testing.assert_array_equal(metrics["return_min"], metrics["return_max"])
    assert len(np.unique(metrics["return_max"])) == 4


def test_only_live_steps_are_counted():
    short = aiming(max_steps=50, terminates=lambda state: state.time >= 3)
    state, metrics = run(small_es(short, episodes=2), 2)
    np.testing.assert_array_equal(metrics["env_steps"], 16 * 2 * 3)
    assert state.stats.samples[0] == 2 * 16 * 2 * 3
    np.testing.assert_allclose(state.stats.mean[0][0, 0], 1, rtol=1e-6)  # of the times 0, 1, 2


@pytest.mark.parametrize("strategy", ["openai-es", "ars", "cma-es"])
def test_failed_members_rank_last_and_the_run_goes_on(strategy):
    # The first action is 0 before training, so half of the members fail.
    cliff = aiming(
        reward=lambda state, action: jnp.where(action[0] < 0, jnp.nan, 1.0),
        observe=lambda state: jnp.zeros(2),
    )
    state, metrics = run(small_es(cliff, strategy=strategy), 30)
    assert metrics["failed"][0] >= 4
    assert metrics["failed"][-10:].mean() < 2
    np.testing.assert_array_equal(metrics["return_mean"], 2)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(state))


@each_kind
def test_when_all_members_fail_nothing_changes(kind):
    algo = small_es(aiming(reward=lambda state, action: jnp.nan), **kind)
    before = jax.jit(algo.init)(KEY)
    after, metrics = jax.jit(algo.step)(before)
    assert metrics["all_failed"]
    assert metrics["failed"] == 16
    assert np.isnan(metrics["return_mean"])
    assert_trees_equal(after._replace(generation=0, plateau=before.plateau), before)


@pytest.mark.parametrize("kind", [{"mutation": "sm-g-sum"}, {"rank": 1}], ids=["safe", "low-rank"])
def test_chunks_give_the_same_result(kind):
    whole = run(small_es(episodes=2, **kind), 3)
    assert_trees_close(run(small_es(episodes=2, chunk=7, **kind), 3), whole, rtol=1e-4, atol=1e-5)


@each_kind
def test_float64(kind):
    with jax.enable_x64():
        rate = {} if "strategy" in kind else {"learning_rate": 0.1}
        algo = small_es(aiming(), GRU(hidden=(2,)), sigma=0.2, episodes=16, **kind | rate)
        _, metrics = run(algo, 40, jax.random.key(0))
        assert metrics["return_mean"].dtype == jnp.float64
        # Returns are negative, and 0 is best.
        assert metrics["return_max"][-5:].mean() > 0.5 * metrics["return_max"][0]


@pytest.mark.parametrize(
    "settings_of",
    [
        lambda sigma, rate: {"sigma": sigma, "learning_rate": rate, "weight_decay": rate},
        lambda sigma, rate: {"sigma": sigma, "optimizer": optax.sgd(rate), "strategy": "pgpe"},
    ],
    ids=["openai-es", "pgpe"],
)
def test_a_vmapped_sweep_of_traced_settings_equals_a_plain_run(settings_of):
    def returns(sigma, rate):
        algo = small_es(**settings_of(sigma, rate))
        return jax.lax.scan(lambda s, _: algo.step(s), algo.init(KEY), length=4)[1]["return_mean"]

    swept = jax.jit(jax.vmap(returns))(jnp.array([0.1, 0.4]), jnp.array([0.01, 0.2]))
    plain = run(small_es(**settings_of(0.4, 0.2)), 4)[1]["return_mean"]
    np.testing.assert_allclose(swept[1], plain, rtol=1e-4)
    assert not np.allclose(swept[0], plain, rtol=1e-2)


@each_kind
def test_training_starts_from_an_agent(kind):
    teacher = small_es()
    agent = teacher.agent(run(teacher, 2)[0])
    pupil = small_es(**kind)
    started = jax.jit(lambda: pupil.agent(pupil.init(jax.random.key(5), agent)))()
    assert_trees_equal((started.params, started.stats), (agent.params, agent.stats))


def test_a_stalled_search_restarts_with_twice_the_population():
    algo = small_es(
        aiming(reward=lambda state, action: 1.0), None, "cma-es", restarts=2, patience=3
    )
    np.testing.assert_array_equal(run(algo, 5)[1]["stalled"], [0, 0, 0, 1, 1])
    last = algo.restarted().restarted()
    assert (last.settings.population, last.settings.restarts, last.name) == (64, 0, "cma-es")
    assert "stalled" not in jax.eval_shape(last.step, jax.eval_shape(last.init, KEY))[1]


@pytest.mark.parametrize(("level", "expected"), [(2.5, [0, 0, 1, 0, 0, 1]), (2.0, [0] * 6)])
def test_a_search_that_stalls_too_low_starts_again_inside_the_step(level, expected):
    algo = small_es(aiming(reward=lambda state, action: 1.0), restart_below=level, patience=2)
    state, metrics = run(algo, 6)
    np.testing.assert_array_equal(metrics["restarted"], expected)
    assert state.search.generation == (0 if any(expected) else 6)  # the schedules start again too


def test_a_search_that_improves_has_not_stalled():
    steady = aiming(observe=lambda state: jnp.zeros(2))
    assert not run(small_es(steady, restarts=1, patience=2), 10)[1]["stalled"].any()


def test_a_restart_keeps_a_population_that_cannot_double():
    algo = small_es(strategy="gesmr-ga", population=9, strategy_args={"num_groups": 4}, restarts=1)
    assert algo.restarted().settings.population == 9


@pytest.mark.parametrize("kind", [{"rank": 1}, {"mutation": "sm-r"}], ids=["low-rank", "safe"])
def test_the_kernel_trains_as_vmap_does(kind):
    env = jaxes.make_env("Pendulum-v1", max_steps_in_episode=10)
    fused = small_es(env, MLP(hidden=(4,)), engine="fused", **kind)
    assert fused.engine.detail == "whole episodes"
    expected = run(small_es(env, MLP(hidden=(4,)), **kind), 2)
    assert_trees_close(run(fused, 2), expected, rtol=1e-2, atol=1e-3)


def test_a_step_count_does_not_wrap():
    lengths = jax.numpy.full((70_000, 16), 4000)
    assert float(count_steps(lengths, 4000)) == pytest.approx(70_000 * 16 * 4000, rel=1e-6)
    assert count_steps(lengths[:10_001] - 1, 4000) == 10_001 * 16 * 3999
