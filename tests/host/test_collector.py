import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxes
from jaxes.host import envpool_env
from jaxes.host.env import next_seed
from jaxes.rollouts import make_collector
from tests.host_envs import Walk

KEY = jax.random.key(0)


class Pushing:
    """Pushes at random, and values an observation at its first number."""

    def initial_carry(self):
        return ()

    def noise(self, key, steps):
        return jax.random.uniform(key, (steps, 1))

    def act(self, noise, obs, carry):
        return noise, noise, carry

    def value(self, obs, carry):
        return obs[0]


def collecting(env, steps=9):
    collector = make_collector(env, "auto")
    collect = jax.jit(
        lambda streams, key: collector.collect(
            Pushing(), streams, (), jax.random.split(key, 5), steps
        )
    )
    return jax.jit(lambda key: collector.start(jax.random.split(key, 5))), collect


def three_collections(env):
    start, collect = collecting(env)
    streams, results = start(KEY), []
    for key in jax.random.split(KEY, 3):
        results.append(jax.device_get(collect(streams, key)))
        streams = results[-1][0]
    return results


@functools.cache
def undisturbed():
    return three_collections(jaxes.make_env(Walk, workers=1))


def test_steps_are_those_of_a_plain_loop_and_a_time_limit_is_bootstrapped():
    start, collect = collecting(jaxes.make_env(Walk, workers=2).with_max_steps(12), steps=14)
    first = start(KEY)
    _, _, steps = jax.device_get(collect(first, KEY))
    endings = set()
    for slot, seed in enumerate(first.state.seed):
        walk = Walk()
        obs, _ = walk.reset(seed=int(seed))
        for time in range(12):
            np.testing.assert_array_equal(steps.obs[time, slot], obs)
            obs, reward, terminated, _, _ = walk.step(steps.notes[time, slot])
            assert steps.outcome.reward[time, slot] == np.float32(reward)
            assert steps.outcome.ended[time, slot] == (terminated or time == 11)
            if terminated:
                break
        assert steps.cut_value[time, slot] == (0 if terminated else obs[0])
        assert (steps.obs[time + 1, slot] != obs).any()
        endings.add(terminated)
    assert endings == {True, False}


def test_a_killed_worker_and_the_number_of_workers_change_no_bit(tmp_path):
    env = jaxes.make_env(Walk, trouble="kill", at=35, once=tmp_path / "happened", workers=2)
    np.testing.assert_equal(three_collections(env), undisturbed())
    assert (tmp_path / "happened").exists()


def test_collection_is_pure_and_vmaps():
    _, collect = collecting(jaxes.make_env(Walk, workers=2))
    results, keys = undisturbed(), jax.random.split(KEY, 3)
    for turn in (2, 1, 1):
        np.testing.assert_equal(
            jax.device_get(collect(results[turn - 1][0], keys[turn])), results[turn]
        )
    both = jax.tree.map(lambda *x: jnp.stack(x), results[0][0], results[1][0])
    expected = jax.tree.map(lambda *x: np.stack(x), *results[1:])
    np.testing.assert_equal(jax.device_get(jax.vmap(collect)(both, keys[1:])), expected)


def test_a_simulator_that_ignores_its_seed_is_reported(caplog):
    start, collect = collecting(jaxes.make_env(Walk, trouble="unseeded", workers=1))
    streams = collect(start(KEY), KEY)[0]
    jax.block_until_ready(collect(streams, KEY))
    assert not caplog.text
    jax.block_until_ready(collect(streams, KEY))
    assert "this run is not exact" in caplog.text


def test_ppo_on_envpool_resumes_in_mid_episode_exactly():
    def build(workers):
        env, small = (
            jaxes.make_env("envpool:LunarLander-v3", workers=workers),
            jaxes.MLP(hidden=(4,)),
        )
        return jaxes.ppo(env, small, num_envs=4, unroll=50, epochs=1, minibatches=1, tuned=False)

    algo = build(workers=1)
    step, state = jax.jit(algo.step), jax.jit(algo.init)(KEY)
    for _ in range(3):
        state, _ = step(state)
    history = state.envs.streams.state
    assert 0 < history.length.max() < 150
    resumed = jax.jit(build(workers=2).step)(jax.device_get(state))
    np.testing.assert_equal(jax.device_get(resumed), jax.device_get(step(state)))


def test_envpool_episodes_that_are_made_ahead_are_those_of_their_seeds(monkeypatch):
    monkeypatch.setattr(envpool_env, "_CHEAP_SECONDS", np.inf)
    make = functools.partial(envpool_env.EnvpoolSimulators, "LunarLander-v3", {}, 50)
    streams, seeds, slots = make(), np.int32([5, 6, 7]), np.arange(3)
    streams.reset(slots, seeds)
    for turn in range(30):
        ended = slots[[[0], [2, 0], [0], [1]][turn % 4]]
        seeds[ended], alone, fire = next_seed(seeds[ended]), make(), np.full(3, 2)
        np.testing.assert_equal(
            streams.reset(ended, seeds[ended]), alone.reset(ended, seeds[ended])
        )
        (obs,), (expected,) = streams.step(slots, fire).obs, alone.step(ended, fire[ended]).obs
        np.testing.assert_array_equal(obs[ended], expected)
    assert streams._made == 3
