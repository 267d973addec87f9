"""Small gymnasium environments whose returns are known."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """A point is pushed about for 3 to 22 steps, and loses its distance from zero on each.

    On the `at`-th step of this process it meets `trouble`; only once in all, if `once` is a path.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 200}  # noqa: RUF012
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Box(-1, 2, (1,), np.float32)
    steps_here = {}  # noqa: RUF012

    def __init__(self, trouble=None, at=1, once=None, render_mode=None):
        self.trouble, self.at, self.once, self.render_mode = trouble, at, once, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.left = self.np_random.normal(), self.np_random.integers(3, 23)
        return self._obs(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.left > 0
        self.place += float(action[0]) + 0.1 * self.np_random.normal()
        self.left -= 1
        if self.trouble:
            self._meet_trouble()
        return self._obs(), -abs(self.place), self.left == 0, False, {}

    def render(self):
        return np.full((20, 30, 3), 10 * self.left, np.uint8) if self.render_mode else None

    def _obs(self):
        return np.array([self.place, self.left / 10], np.float32)

    def _meet_trouble(self):
        count = Walk.steps_here[self.once] = Walk.steps_here.get(self.once, 0) + 1
        if self.trouble == "nan" and self.left == 1 and self.place > 0:
            self.place = np.nan
        if self.trouble == "unseeded":
            self.place += np.random.default_rng().normal()
        if count < self.at:
            return
        if self.once:
            try:
                Path(self.once).touch(exist_ok=False)
            except FileExistsError:
                return
        if self.trouble == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.trouble == "hang":
            time.sleep(1000)
        if self.trouble == "hold the GIL":
            sum(range(10**15))
        if self.trouble == "raise":
            raise OverflowError("the spring\nsnapped")


class Stairs(gymnasium.Env):
    """From a height of 1, each step climbs 1 + action and pays the new height. It ends above 4."""

    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.height = np.ones(1, np.float32)
        return self.height, {}

    def step(self, action):
        self.height = self.height + 1 + action
        return self.height, self.height[0], self.height[0] > 4, False, {}


class Assorted(gymnasium.Env):
    """Every kind of space. It pays 1 on each step, and never ends."""

    observation_space = spaces.Dict(
        [
            ("z", spaces.Discrete(3)),
            ("a", spaces.Tuple([spaces.MultiBinary(2), spaces.Discrete(2, start=5)])),
            ("m", spaces.Box(0, 1, (2, 2), np.float64)),
        ]
    )

    def __init__(self, actions):
        self.action_space = actions

    def reset(self, *, seed=None, options=None):
        return self._obs(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self._obs(), 1, False, False, {}

    def _obs(self):
        return {"z": 2, "a": (np.array([0, 1], np.int8), 6), "m": np.eye(2)}


def play_by_hand(env, agent, seed, max_steps):
    """The return, and every observation, of an agent on a gymnasium environment."""
    obs, _ = env.reset(seed=int(seed))
    seen, total, carry = [obs], 0.0, agent.initial_carry()
    for _ in range(max_steps):
        action, carry = agent.act(obs, carry)
        obs, reward, terminated, truncated, _ = env.step(np.asarray(action)[()])
        seen.append(obs)
        total += reward
        if terminated or truncated:
            break
    return total, np.array(seen)


class Levers(gymnasium.Env):
    """The reward tells which action the simulator was given."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Dict(gear=spaces.Discrete(3, start=5), push=spaces.Box(-1, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        reward = float(action["gear"] + action["push"][1])
        return self.np_random.random(1, np.float32), reward, False, False, {}
