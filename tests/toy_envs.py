"""Small environments whose returns can be worked out by hand."""

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class State(environment.EnvState):
    time: int
    luck: jax.Array


@struct.dataclass
class Params(environment.EnvParams):
    max_steps_in_episode: int = 10
    ends_after: int = 1000
    low: float = -1.0
    high: float = 1.0


class Clock(environment.Environment):
    """Observes (time, luck), where luck is drawn at the reset. The reward is 1 + the action."""

    @property
    def default_params(self):
        return Params()

    def reset_env(self, key, params):
        state = State(time=0, luck=jax.random.uniform(key))
        return self.observation(state), state

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1)
        reward = self.reward(state, action, key)
        return self.observation(state), state, reward, self.ends(state, action, params), {}

    def observation(self, state):
        return jnp.array([state.time, state.luck], float)

    def reward(self, state, action, key):
        return 1 + action[0]

    def ends(self, state, action, params):
        return state.time >= params.ends_after

    def observation_space(self, params):
        return spaces.Box(0, jnp.inf, (2,))

    def action_space(self, params=None):
        return spaces.Box(params.low, params.high, (1,))


class Fuse(Clock):
    """Ends once the time passes 10 x the action. Stepped further, it gives only NaN."""

    def reward(self, state, action, key):
        return jnp.where(state.time - 1 > jnp.maximum(10 * action[0], 0), jnp.nan, 1.0)

    def ends(self, state, action, params):
        return state.time > 10 * action[0]


class Lottery(Clock):
    """Pays a fresh random number at each step."""

    def reward(self, state, action, key):
        return jax.random.uniform(key)


class Panel(Clock):
    """A Dict observation with a Discrete part, and Discrete actions: repeat the light's number."""

    def observation(self, state):
        return {"light": jnp.int32(state.time % 3), "dials": jnp.full((2, 2), state.luck)}

    def reward(self, state, action, key):
        return jnp.where(action == (state.time - 1) % 3, 1.0, 0.0)

    def observation_space(self, params):
        return spaces.Dict({"light": spaces.Discrete(3), "dials": spaces.Box(0, 1, (2, 2))})

    def action_space(self, params=None):
        return spaces.Discrete(3)


class Spectral(Clock):
    """Uses an operation that the compiler lacks."""

    def reward(self, state, action, key):
        return jnp.fft.fft(jnp.ones(4)).real[0] + action[0]
