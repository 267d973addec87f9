"""Tasks on which today's policies differ from those of jaxes 0.1, and how their runs were made.

With jaxes 0.1 on the path, `python -m tests.policies.stored_tasks FOLDER` makes the runs in
`format-1.tar.xz`, and records what their agents did.
"""

import json
import sys
from pathlib import Path

import flax.linen as nn
import gymnasium
import jax
import numpy as np
from gymnasium import spaces

import jaxes


class Task(gymnasium.Env):
    """Random observations. It pays the sum of an action's values, each with its own weight."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        values = flat(action)
        return (
            self.observation_space.sample(),
            values @ np.cos(range(len(values))),
            False,
            False,
            {},
        )


def flat(action):
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(action)]).astype(float)


def mixed():
    return Task(
        spaces.Dict(
            mask=spaces.MultiBinary(3),
            privileged=spaces.Box(-1, 1, (2,)),
            small=spaces.Box(-1e-3, 1e-3, (2,)),
            stack=spaces.Box(0, 255, (3, 6, 6), np.uint8),
        ),
        spaces.Dict(
            bits=spaces.MultiBinary(2),
            dials=spaces.MultiDiscrete([30, 40]),
            pair=spaces.Tuple([spaces.Discrete(50, start=10), spaces.Box(0, 5, (1,))]),
        ),
    )


def shifted():
    return Task(spaces.MultiBinary(4), spaces.Discrete(3, start=10))


class Own(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(3)(obs)


def algorithm(name):
    env = jaxes.make_env(shifted if name == "own" else mixed, workers=1)
    if name == "es":
        return jaxes.es(env, jaxes.Conv(hidden=(), channels=(2,)), population=4, max_steps=6)
    sizes = {"num_envs": 2, "unroll": 4, "epochs": 1, "minibatches": 1, "critic_hidden": (2,)}
    return jaxes.ppo(env, Own() if name == "own" else jaxes.MLP((2,)), max_steps=6, **sizes)


def observations(env):
    return [env.reset(seed=seed)[0] for seed in range(6)]


if __name__ == "__main__":
    for name in ("es", "ppo", "own"):
        run, algo = Path(sys.argv[1], name), algorithm(name)
        agent = jaxes.train(algo, 2, run, eval_episodes=2, progress=False).agent
        task = shifted() if name == "own" else mixed()
        record = {
            "actions": [flat(agent.act(obs, ())[0]).tolist() for obs in observations(task)],
            "returns": jaxes.evaluate(agent, algo.env, 4).returns.tolist(),
        }
        run.with_suffix(".json").write_text(json.dumps(record))
