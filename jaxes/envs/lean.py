"""An environment without the fields of its state that no step reads."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

from jaxes.envs.protocol import Env, Transition, blank_action
from jaxes.sharding.devices import varying_like
from jaxes.trees import is_key


class Lean(Env):
    """Its state is a list of some of `env`'s arrays. Two fifths of brax's are only reported."""

    def __init__(self, env: Env) -> None:
        self._env, self.name, self.max_steps = env, env.name, env.max_steps
        self.observation_space, self.action_space = env.observation_space, env.action_space
        state, _ = jax.eval_shape(env.reset, jax.random.key(0))
        self._types, self._structure = jax.tree.flatten(state)
        self._kept = _fields_read(env, state)

    def strip(self, state: Any) -> list[jax.Array]:
        return list(itertools.compress(jax.tree.leaves(state), self._kept))

    def fill(self, fields: list[jax.Array]) -> Any:
        """A whole state, with zeros for what `strip` left out."""
        remaining = iter(fields)
        return self._structure.unflatten(
            next(remaining) if kept else jnp.zeros(like.shape, like.dtype)
            for like, kept in zip(self._types, self._kept, strict=True)
        )

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        state, obs = self._env.reset(key)
        return self.strip(state), obs

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Transition:
        after = self._env.step(key, varying_like((state, action), self.fill(state)), action)
        return after._replace(state=self.strip(after.state))

    def with_max_steps(self, max_steps: int) -> Env:
        return Lean(self._env.with_max_steps(max_steps))


def _fields_read(env: Env, state: Any) -> list[bool]:
    """Those that reach an observation, a reward or an ending, at once or on any later step."""
    jaxpr = jax.make_jaxpr(env.step)(jax.random.key(0), state, blank_action(env)).jaxpr
    kept = [is_key(field) for field in jax.tree.leaves(state)]
    while True:
        _, (_, *read) = dce_jaxpr(jaxpr, kept + [True] * (len(jaxpr.outvars) - len(kept)))
        more = [was or now for was, now in zip(kept, read, strict=False)]
        if more == kept:
            return kept
        kept = more
