"""The fused step of real environments, on states from real trajectories."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.envs import Box, env_names
from jaxes.envs.brax_import import physics
from tests.compiler.compare import assert_same

CLASSIC = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
BRAX = [
    "ant", "halfcheetah", "hopper", "humanoid", "humanoidstandup", "inverted_pendulum",
    "inverted_double_pendulum", "pusher", "reacher", "walker2d",
]  # fmt: skip
# A physics loop fails as a whole. In these, vmap leaves part of a failed step's observation finite.
SPREAD_NAN_SLOWLY = ["pusher", "walker2d"]
# MNISTBandit would download its images, so it has a test of its own.
OTHER_GYMNAX = [
    name
    for name in env_names()
    if name.startswith("gymnax:") and name.split(":")[1] not in [*CLASSIC, "MNISTBandit-bsuite"]
]


def random_action(env, key):
    space = env.action_space
    if isinstance(space, Box):
        return jax.random.uniform(key, space.shape, minval=space.low, maxval=space.high)
    return jax.random.randint(key, (), 0, space.n)


def real_states(env, count, longest):
    """For each of `count` random episodes: a key, a live state from it, and an action."""

    def wander(key):
        reset_key, length_key, key = jax.random.split(key, 3)

        def step(time, state):
            step_key = jax.random.fold_in(key, time)
            after = env.step(step_key, state, random_action(env, step_key))
            return jax.tree.map(lambda a, b: jnp.where(after.terminated, a, b), state, after.state)

        length = jax.random.randint(length_key, (), 0, longest)
        return (
            key,
            jax.lax.fori_loop(0, length, step, env.reset(reset_key)[0]),
            random_action(env, key),
        )

    return jaxes.fuse(wander)(jax.random.split(jax.random.key(0), count))


def widened(x):
    return x.astype(jnp.float64) if getattr(x, "dtype", None) == jnp.float32 else x


def with_wide_geom_ids(path, x):
    return x.astype(jnp.int64) if "contact.geom" in jax.tree_util.keystr(path) else x


def with_one_non_finite(inputs):
    """NaN or infinity in one float of each row."""
    leaves, structure = jax.tree.flatten(inputs)
    floats = [n for n, x in enumerate(leaves) if x.dtype == jnp.float32 and x.size]
    rng = np.random.default_rng(0)
    leaves = [np.array(x) if n in floats else x for n, x in enumerate(leaves)]
    for row in range(len(leaves[0])):
        numbers = leaves[rng.choice(floats)][row : row + 1]
        numbers.flat[rng.integers(numbers.size)] = rng.choice([np.nan, np.inf])
    return structure.unflatten(leaves)


def step_errors(name, **env_args):
    """The absolute errors of the fused step and of float32 vmap, against a float64 step.

    While both are compiled, this also checks that they turn non-finite in the same places.
    """
    env = jaxes.make_env(name, **env_args)
    inputs = real_states(env, 512, 60)

    def outcome(key, state, action):
        if env.family != "gymnax":
            with physics():
                after = env.stock.step(state.stock, action)
            return jnp.append(after.obs, after.reward)
        obs, _, reward, *_ = env.stock.step_env(key, state, action, env.params)
        return jnp.append(obs, reward)

    kernel, vmapped = jaxes.fuse(outcome), jax.jit(jax.vmap(outcome))
    fused, single = kernel(*inputs), vmapped(*inputs)
    broken = with_one_non_finite(inputs)
    finite = np.isfinite(kernel(*broken))
    if (finite != np.isfinite(vmapped(*broken))).any():
        # The tests turn XLA's optimiser off, and then an infinite mass gives NaN. Users have it on.
        usual = jax.jit(jax.vmap(outcome), compiler_options={"xla_backend_optimization_level": 3})
        expected = np.isfinite(usual(*broken))
        if name in SPREAD_NAN_SLOWLY:
            expected[:, :-1] &= finite[:, :-1] | expected.all(axis=1, keepdims=True)
        np.testing.assert_array_equal(finite, expected)
    with jax.enable_x64():
        wide = jax.tree.map(widened, inputs)
        if env.family == "brax":
            env.stock.sys = jax.tree.map(widened, env.stock.sys)
        if env.family == "playground":
            env.stock._mjx_model = jax.tree.map(widened, env.stock.mjx_model)
            wide = jax.tree.map_with_path(with_wide_geom_ids, wide)
        exact = np.asarray(jax.jit(jax.vmap(outcome))(*wide))
    assert (fused.dtype, exact.dtype) == (np.float32, np.float64)
    return np.abs(np.asarray(fused) - exact), np.abs(np.asarray(single) - exact)


def assert_as_accurate_as_vmap(fused, single):
    moving = single.max(axis=0) > 0  # features that are constant would pull the median to zero
    for percentile in (50, 99):
        ours, theirs = (np.percentile(errors[:, moving], percentile) for errors in (fused, single))
        assert ours <= 4 * theirs
    assert fused[:, ~moving].max(initial=0) < 1e-6


@pytest.mark.parametrize("name", CLASSIC + BRAX)
def test_the_error_is_within_four_times_that_of_vmap(name):
    assert_as_accurate_as_vmap(*step_errors(name))


@pytest.mark.parametrize(
    ("name", "backend"), [("hopper", "positional"), ("swimmer", "generalized")]
)
def test_other_back_ends_are_as_accurate(name, backend):
    assert_as_accurate_as_vmap(*step_errors(name, backend=backend))


def test_mjx_with_contacts_is_as_accurate():
    assert_as_accurate_as_vmap(*step_errors("playground:HopperHop"))


@pytest.mark.parametrize("name", [*OTHER_GYMNAX, "CartPole-v1", "brax:fast", "brax:reacher"])
def test_resets_and_random_play_agree_with_vmap(name):
    env = jaxes.make_env(name)

    def play(key):
        def step(state, key):
            after = env.step(key, state, random_action(env, key))
            return after.state, after[2:]

        state, obs = env.reset(key)
        state, outcomes = jax.lax.scan(step, state, jax.random.split(key, 25))
        return obs, outcomes, state if env.family == "gymnax" else state.stock.obs

    keys = jax.random.split(jax.random.key(1), 20)
    expected = jax.jit(jax.vmap(play))(keys)
    assert_same(jaxes.fuse(play)(keys), expected, rtol=1e-3, atol=1e-3)


def test_mnist_bandit_fuses_with_a_data_set_of_the_real_size(monkeypatch):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(60_000, 28, 28), dtype=np.uint8)
    data = (images, images[:, 0, 0] % 10), None
    monkeypatch.setattr("gymnax.utils.load_mnist.load_mnist", lambda: data)
    test_resets_and_random_play_agree_with_vmap("MNISTBandit-bsuite")


def test_parameters_can_differ_between_lanes():
    env = jaxes.make_env("Pendulum-v1")
    key = jax.random.key(0)
    state = env.reset(key)[0]

    def step(gravity):
        return env.stock.step_env(key, state, jnp.ones(1), env.params.replace(g=gravity))[0]

    gravities = jnp.linspace(1, 20, 19)
    observations = jaxes.fuse(step)(gravities)
    assert_same(observations, jax.vmap(step)(gravities), atol=1e-6)
    assert len(set(observations[:, 2].tolist())) == 19
