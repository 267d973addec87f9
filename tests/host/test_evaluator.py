import functools
import os
import subprocess
import sys

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import jaxes
from jaxes.host import evaluator as host
from jaxes.host.callbacks import seeds_of
from jaxes.policies import Agent, Policy
from jaxes.rollouts import Evaluator, Members, make_evaluator
from jaxes.rollouts.tallies import ObservationMoments
from tests.algorithms.ppo.probes import assert_trees_close
from tests.host_envs import Assorted, Walk, play_by_hand

KEY = jax.random.key(0)
SMALL = jaxes.MLP(hidden=(4,))


def population(env, network, size):
    return jax.jit(jax.vmap(Policy(env, network).init))(jax.random.split(KEY, size))


def two_generations(env, network=SMALL, **settings):
    algo = jaxes.es(env, network, population=20, episodes=2, tuned=False, **settings)
    step = jax.jit(algo.step)
    return jax.device_get(step(step(jax.jit(algo.init)(KEY))[0]))


@functools.cache
def undisturbed():
    return two_generations(jaxes.make_env(Walk, workers=1))


@pytest.mark.parametrize("where", ["whole episodes", "steps"])
def test_episodes_are_those_of_a_plain_loop(where, monkeypatch):
    if where == "steps":
        monkeypatch.setitem(host.MOST_WEIGHTS_IN_A_WORKER, "cpu", 0)
    env = jaxes.make_env("gym:LunarLander-v3", workers=2).with_max_steps(70)
    policy, keys = Policy(env, jaxes.GRU(hidden=(4,))), jax.random.split(KEY, 2)
    params, stats = population(env, policy.module, 3), policy.empty_stats()
    evaluator = make_evaluator(env, policy, "auto", True, {"moments": ObservationMoments(policy)})
    assert evaluator.engine == ("host", f"{where} in 2 worker processes")
    played = jax.device_get(
        jax.jit(lambda: evaluator.play(Members.of(policy, params), stats, keys))()
    )
    moments = played.tallies["moments"]
    assert played.length.min() < played.length.max() == 70
    for at in np.ndindex(3, 2):
        agent = Agent(policy, jax.tree.map(lambda x, m=at[0]: x[m], params), None)
        total, seen = play_by_hand(
            gymnasium.make("LunarLander-v3"), agent, seeds_of(keys)[at[1]], 70
        )
        assert played.total_reward[at] == pytest.approx(total, abs=1e-3)
        assert played.length[at] == moments.samples[at] == len(seen) - 1
        np.testing.assert_array_equal(played.last_obs[at], seen[-1])
        np.testing.assert_allclose(moments.mean[0][at], seen[:-1].mean(0), atol=1e-5)


@pytest.mark.parametrize("rank", [0, 1])
def test_members_rebuilt_from_keys_play_as_those_that_are_sent(rank, monkeypatch):
    env = jaxes.make_env(Walk, workers=2)
    with monkeypatch.context() as patch:
        patch.delattr(Evaluator, "play")  # so no weights can be sent
        rebuilt = two_generations(env, rank=rank)
    monkeypatch.delattr(host.WorkerEvaluator, "play")
    assert_trees_close(rebuilt, two_generations(env, rank=rank), atol=1e-4)


def test_the_number_of_workers_changes_no_bit():
    np.testing.assert_equal(two_generations(jaxes.make_env(Walk, workers=3)), undisturbed())


@pytest.mark.parametrize("trouble", ["kill", "hang"])
def test_losing_a_worker_in_the_middle_of_a_generation_changes_no_bit(trouble, tmp_path, caplog):
    once = tmp_path / "happened"
    patience = 1 if trouble == "hang" else 60
    env = jaxes.make_env(Walk, trouble=trouble, at=90, once=once, workers=2, hang_seconds=patience)
    np.testing.assert_equal(two_generations(env), undisturbed())
    assert once.exists()
    assert {"kill": "killed by signal 9", "hang": "no progress for 1 s"}[trouble] in caplog.text


def test_an_error_that_repeats_stops_the_run_and_spares_its_checkpoint(tmp_path, caplog):
    broken = tmp_path / "broken"

    class Fragile(Walk):
        def reset(self, **options):
            self.trouble = "raise" if broken.exists() else None
            return super().reset(**options)

    algo = jaxes.es(jaxes.make_env(Fragile, workers=1), SMALL, population=4, tuned=False)
    options = {"checkpoint_seconds": 0, "eval_episodes": 2, "progress": False}
    kept = jaxes.train(algo, 3, tmp_path / "run", eval_every=1, **options).agent.params
    broken.touch()
    with pytest.raises(jaxes.JaxesError) as caught:
        jaxes.resume(tmp_path / "run", algo, iterations=4, progress=False)
    assert str(caught.value).endswith("in a row: OverflowError: the spring snapped")
    assert "_meet_trouble" in caught.value.__notes__[0]
    assert "Traceback" not in caplog.text
    broken.unlink()
    loaded = jaxes.load(tmp_path / "run", env=Fragile)
    np.testing.assert_equal(*jax.device_get((loaded.params, kept)))


def test_an_episode_that_is_not_finite_fails_alone():
    env = jaxes.make_env(Walk, trouble="nan", workers=1)
    params = jax.tree.map(lambda x: x.at[0].set(np.nan), population(env, SMALL, 8))
    played = jaxes.rollout(env, SMALL, params, KEY, episodes=3)
    assert np.isnan(played.returns[0]).all()
    assert (played.lengths[0] == 1).all()
    assert 0 < np.isnan(played.returns[1:]).mean() < 1


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": "cma-es"},
        {"mutation": "sm-g-sum", "references": 8, "learning_rate": 0.05},
        {"rank": 1, "chunk": 8, "learning_rate": 0.05},
    ],
)
def test_other_strategies_and_mutations_learn(settings):
    algo = jaxes.es(
        Walk, SMALL, population=16, episodes=2, normalize_obs=False, tuned=False, **settings
    )
    keys = jax.random.split(KEY, 16)

    @jax.jit
    def gain(key):
        first = algo.init(key)
        last, _ = jax.lax.scan(lambda state, _: algo.step(state), first, length=25)
        return [algo.score(algo.agent(state), keys).mean() for state in (first, last)]

    before, after = gain(jax.random.key(1))
    assert after > before / 2  # returns are negative


@pytest.mark.parametrize("x64", [False, True])
def test_assorted_spaces_work_and_max_steps_is_exact(x64):
    actions = spaces.Dict(turn=spaces.Discrete(3, start=-1), push=spaces.Box(0, 1, (2,)))
    with jax.enable_x64(x64):
        env = jaxes.make_env(Assorted, actions=actions, workers=1)
        played = jaxes.rollout(env, SMALL, population(env, SMALL, 2), KEY, max_steps=7)
    assert played.returns.dtype == (np.float64 if x64 else np.float32)
    np.testing.assert_array_equal(played.returns, [[7], [7]])
    last = jax.tree.map(lambda x: np.asarray(x)[1, 0], played.last_obs)
    np.testing.assert_equal(last, Assorted(actions)._obs())


def test_a_function_may_make_an_id_that_only_the_parent_has_registered(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("OnlyHere-v0", "tests.host_envs:Walk")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env = jaxes.make_env(lambda: gymnasium.make("OnlyHere-v0"), workers=1)
    params = population(env, SMALL, 2)
    ours, plain = (jaxes.rollout(e, SMALL, params, KEY, max_steps=9) for e in (env, Walk))
    np.testing.assert_array_equal(ours.returns, plain.returns)


def test_a_program_that_xla_divides_calls_the_host_once():
    code = """
import jax, jax.numpy as jnp
from jaxes.host.callbacks import on_host
calls, mesh = [], jax.sharding.Mesh(jax.devices(), "d")
x = jax.device_put(jnp.ones(4), jax.NamedSharding(mesh, jax.P("d")))
jax.jit(lambda x: on_host(lambda x: calls.append(x) or x, x, x))(x).block_until_ready()
assert len(calls) == 1
"""
    two = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | two, check=True, timeout=300)


def test_breakout_ends_though_the_policy_never_serves():
    env = jaxes.make_env("gym:Breakout-v0", size=16, workers=1)
    network = jaxes.Conv(channels=(1,), hidden=())
    idle = jax.tree.map(np.zeros_like, population(env, network, 1))
    played = jaxes.rollout(env, network, idle, KEY, max_steps=400)
    assert (played.returns.item(), played.lengths.item()) == (0, 400)


@given(total=st.integers(1, 3000), workers=st.integers(1, 64), most=st.integers(1, 128))
def test_blocks_cover_every_episode_and_occupy_every_worker(total, workers, most):
    cuts = list(host.blocks(total, workers, 16, most))
    assert [n for cut in cuts for n in range(total)[cut]] == list(range(total))
    assert max(cut.stop - cut.start for cut in cuts) <= min(most, -(-total // workers))
