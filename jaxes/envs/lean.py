"""An environment without the fields of its state that no step reads."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

from jaxes.envs.protocol import Env, Transition, blank_action
from jaxes.sharding.devices import varying_like
from jaxes.trees import is_key


class Lean(Env):
    """`env` with a smaller state: the list of those arrays that can affect an outcome.

    Two fifths of a brax state are only reported, and a kernel would carry them from step to step.
    A step's `metrics` are empty, and cost nothing, unless `metrics` is true.
    """

    def __init__(self, env: Env, metrics: bool = False) -> None:
        self._env, self.name, self.max_steps = env, env.name, env.max_steps
        self.observation_space, self.action_space = env.observation_space, env.action_space
        state, _ = jax.eval_shape(env.reset, jax.random.key(0))
        self._types, self._structure = jax.tree.flatten(state)
        self._metrics = metrics
        self._kept = _fields_read(self._step, state, blank_action(env))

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
        after = self._step(key, varying_like((state, action), self.fill(state)), action)
        return after._replace(state=self.strip(after.state))

    def with_max_steps(self, max_steps: int) -> Env:
        return Lean(self._env.with_max_steps(max_steps), self._metrics)

    def _step(self, key: jax.Array, state: Any, action: jax.Array) -> Transition:
        after = self._env.step(key, state, action)
        return after if self._metrics else after._replace(metrics={})


def _fields_read(step: Callable[..., Transition], state: Any, action: jax.Array) -> list[bool]:
    """For each array of `state`, whether it affects the outcome of this step or a later one."""
    jaxpr = jax.make_jaxpr(step)(jax.random.key(0), state, action).jaxpr
    kept = [is_key(field) for field in jax.tree.leaves(state)]
    while True:
        _, (_, *read) = dce_jaxpr(jaxpr, kept + [True] * (len(jaxpr.outvars) - len(kept)))
        more = [was or now for was, now in zip(kept, read, strict=False)]
        if more == kept:
            return kept
        kept = more
