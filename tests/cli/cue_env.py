"""Registers Cue-v0, whose observation has a privileged part."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict


class Cue(gymnasium.Env):
    observation_space = Dict(
        state=Box(-1, 1, (1,)), privileged_cue=Box(-1, 1, (2,)), extra=Box(-1, 1, (4,))
    )
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        return self._observe(), float(action[0]), False, False, {}

    def _observe(self):
        return {
            key: self.np_random.uniform(-1, 1, part.shape).astype(np.float32)
            for key, part in self.observation_space.items()
        }


gymnasium.register("Cue-v0", Cue, max_episode_steps=3)
