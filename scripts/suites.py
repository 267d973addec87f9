"""Three outside suites as jaxes environments.

    pip install 'jaxes[suites]' && pip install --no-deps craftax
    jaxes train scripts/suites.py:XLand --env-arg task=MiniGrid-DoorKey-6x6 --algo ppo
    jaxes train scripts/suites.py:Game2048 --policy scripts/suites.py:Masked
    jaxes train scripts/suites.py:craftax_classic --max-steps 200

Craftax asks for pygame, which has no wheel for Python 3.14, and runs without it.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxes


class XLand(jaxes.Env):
    """XLand-MiniGrid. The state is its own `TimeStep`."""

    def __init__(self, task: str = "XLand-MiniGrid-R1-9x9") -> None:
        import xminigrid

        self.stock, self.params = xminigrid.make(task)
        self.observation_space = jaxes.Box(0, 15, self.stock.observation_shape(self.params))
        self.action_space = jaxes.Discrete(self.stock.num_actions(self.params))
        self.max_steps = self.params.max_steps

    def reset(self, key: jax.Array) -> tuple[Any, jax.Array]:
        now = self.stock.reset(self.params, key)
        return now, now.observation.astype(float)

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> jaxes.Transition:
        now = self.stock.step(self.params, state, action)
        obs = now.observation.astype(float)
        return jaxes.Transition(now, obs, now.reward, now.discount == 0, now.last())

    def render(self, state: Any) -> Any:
        return self.stock.render(self.params, state)


class Game2048(jaxes.Env):
    """pgx's 2048. An illegal move loses, so the observation says which are legal."""

    action_space, max_steps = jaxes.Discrete(4), 1000

    def __init__(self) -> None:
        import pgx

        self.stock = pgx.make("2048")
        self.observation_space = {"board": jaxes.Box(0, 31, (16,)), "legal": jaxes.Box(0, 1, (4,))}

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        state = self.stock.init(key)
        return state, self._observe(state)

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> jaxes.Transition:
        state = self.stock.step(state, action, key)
        return jaxes.Transition(state, self._observe(state), state.rewards[0], state.terminated)

    def _observe(self, state: Any) -> dict[str, jax.Array]:
        exponents = state.observation.argmax(-1).ravel()
        return {"board": exponents.astype(float), "legal": state.legal_action_mask.astype(float)}


class Masked(nn.Module):
    """A policy for `Game2048` that makes only legal moves."""

    @nn.compact
    def __call__(self, obs: dict[str, jax.Array]) -> jax.Array:
        logits = nn.Dense(4)(nn.tanh(nn.Dense(32)(obs["board"])))
        return jnp.where(obs["legal"], logits, -jnp.inf)


def craftax_classic() -> Any:
    """Craftax follows gymnax, so it needs no wrapper."""
    from craftax.craftax_env import make_craftax_env_from_name

    return make_craftax_env_from_name("Craftax-Classic-Symbolic-v1", auto_reset=False)
