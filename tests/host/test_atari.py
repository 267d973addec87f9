import cv2
import gymnasium
import numpy as np
import pytest

import jaxes

ONE = np.zeros(1, int)
ACTIONS = np.random.default_rng(0).integers(6, size=200)


def play(simulators, seed, actions=ACTIONS):
    first = simulators.reset(ONE, np.array([seed]))[0][0]
    steps = [simulators.step(ONE, action[None]) for action in actions]
    return np.array([first, *(s.obs[0][0] for s in steps)]), [s.reward[0] for s in steps]


@pytest.mark.parametrize("name", ["SpaceInvaders-v0", "ALE/SpaceInvaders-v5"])
def test_the_game_is_the_stock_one_with_frames_skipped_once_and_scores_unclipped(name):
    simulators = jaxes.make_env(f"gym:{name}", obs_type="ram", stack=1).simulators(1000)
    stock = gymnasium.make(name, obs_type="ram")
    for seed in (1, 2, 1):  # the second time, a seed's game comes from a snapshot
        obs, rewards = play(simulators, seed)
        first, _ = stock.reset(seed=seed)
        steps = [stock.step(action) for action in ACTIONS]
        np.testing.assert_array_equal(obs, [first, *(step[0] for step in steps)])
        assert rewards == [step[1] for step in steps]
        assert max(rewards) > 1


@pytest.mark.parametrize(("kind", "depth"), [("grayscale", 1), ("rgb", 3)])
def test_pictures_are_pooled_resized_and_stacked(kind, depth):
    name = "SpaceInvadersNoFrameskip-v4"
    env = jaxes.make_env(f"gym:{name}", obs_type=kind, size=64, stack=2, frameskip=3)
    assert env.observation_space.shape == (64, 64, 2 * depth)
    assert env.max_steps == 108_000 // 3
    simulators = env.simulators(1000)
    obs, _ = play(simulators, 0, ACTIONS[:60])
    np.testing.assert_array_equal(play(simulators, 0, ACTIONS[:60])[0], obs)

    stock = gymnasium.make(name, obs_type=kind)
    stock.reset(seed=0)
    frames = [stock.step(action)[0] for action in np.repeat(ACTIONS[:60], 3)]
    newest = cv2.resize(np.maximum(*frames[-2:]), (64, 64), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(obs[-1, ..., depth:], np.atleast_3d(newest))
    np.testing.assert_array_equal(obs[1:, ..., :depth], obs[:-1, ..., depth:])


def test_idle_frames_vary_a_game_that_has_no_other_randomness():
    env = jaxes.make_env("gym:PongNoFrameskip-v4", obs_type="ram", noop_max=30)
    first = env.simulators(10).reset(np.zeros(3, int), np.array([1, 2, 1]))[0]
    assert (first[0] == first[2]).all()
    assert (first[0] != first[1]).any()


def test_envpools_pictures_have_their_channels_last():
    env = jaxes.make_env("envpool:Pong-v5")
    assert (
        env.observation_space.shape == env.simulators(9).reset(ONE, ONE)[0].shape[1:] == (84, 84, 4)
    )
