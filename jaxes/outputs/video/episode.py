"""An episode one step at a time, for drawing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxes.envs import Env
from jaxes.errors import JaxesError
from jaxes.policies import Agent

_VIDEO_STREAM = 0x51DE0  # folded into the seed, so that the episode is none of training's


class Moment(NamedTuple):
    step: int
    state: Any
    obs: Any
    total_reward: float


class Watched:
    """Iterating plays the stock environment. Only the newest moment is kept, in `last`."""

    last: Moment

    def __init__(self, agent: Agent, env: Env, seed: int) -> None:
        self._agent, self._env, self._seed = agent, env, seed

    def key(self) -> jax.Array:
        return jax.random.fold_in(jax.random.key(self._seed), _VIDEO_STREAM)

    def __iter__(self) -> Iterator[Moment]:
        agent, env = self._agent, self._env
        reset_key, step_key = jax.random.split(self.key())

        @jax.jit
        def advance(step: int, state: Any, obs: Any, carry: Any) -> tuple[Any, Any]:
            action, carry = agent.act(obs, carry)
            return env.step(jax.random.fold_in(step_key, step), state, action), carry

        state, obs = jax.device_get(jax.jit(env.reset)(reset_key))
        now = self.last = Moment(0, state, obs, 0.0)
        carry, ended = agent.initial_carry(), False
        yield now
        while not ended:
            after, carry = jax.device_get(advance(now.step, now.state, now.obs, carry))
            if not np.isfinite(after.reward):
                raise JaxesError(f"step {now.step + 1} is not finite; try another seed")
            total = now.total_reward + float(after.reward)
            now = self.last = Moment(now.step + 1, after.state, after.obs, total)
            ended = after.terminated or after.truncated or now.step >= env.max_steps
            yield now
