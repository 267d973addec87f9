"""An episode one step at a time, for drawing."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

from jaxes.errors import JaxesError
from jaxes.policies import Agent
from jaxes.rollouts.episode import Player, ResetFunction, StepFunction

_VIDEO_STREAM = 0x51DE0  # folded into the seed, so that the episode is none of training's


class Moment(NamedTuple):
    step: int
    state: Any
    obs: Any
    total_reward: float


@contextlib.contextmanager
def _jitted(env: Any, key: jax.Array) -> Iterator[tuple[ResetFunction, StepFunction]]:
    yield jax.jit(env.reset), jax.jit(env.step)


class Watched:
    """Iterating plays the stock environment. Only the newest moment is kept, in `last`.

    `simulator(env, key)` is a context that gives the environment's `reset` and `step`.
    """

    last: Moment

    def __init__(
        self, agent: Agent, env: Any, seed: int, simulator: Callable[..., Any] | None = None
    ) -> None:
        self._agent, self._player = agent, Player(agent.policy, env.max_steps)
        self._key = jax.random.fold_in(jax.random.key(seed), _VIDEO_STREAM)
        self._simulator = functools.partial(simulator or _jitted, env, self._key)

    def __iter__(self) -> Iterator[Moment]:
        act, record = jax.jit(self._player.act), jax.jit(self._player.record)
        reset_key, step_key = jax.random.split(self._key)
        with self._simulator() as (reset, step):
            state, obs = reset(reset_key)
            now = self._player.begin(obs, self._key)
            while True:
                total, length, obs, _ = jax.device_get(now.so_far)
                self.last = Moment(int(length), jax.device_get(state), obs, float(total))
                yield self.last
                if now.ended:
                    return
                move = act(self._agent.params, self._agent.stats, now)
                if move.sound:  # a simulator may not survive NaN
                    after = step(jax.random.fold_in(step_key, length), state, move.action)
                    state, now = after.state, record(now, move, after._replace(state=()))
                if not move.sound or math.isnan(now.so_far.total_reward):
                    raise JaxesError(f"step {length + 1} is not finite; try another seed")
