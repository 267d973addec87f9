"""Environments in the style that brax and MuJoCo Playground share."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs.brax_import import physics
from jaxes.envs.protocol import Env, Transition
from jaxes.envs.spaces import Box
from jaxes.envs.steady import as_scalar, cast_like, steady_types
from jaxes.errors import JaxesError
from jaxes.temporary import replaced

# (model, keys [env]) -> (the model with some arrays batched, their `in_axes` for `jax.vmap`)
Randomizer = Callable[[Any, jax.Array], tuple[Any, Any]]


class PhysicsState(NamedTuple):
    stock: Any  # the environment's own state
    time: jax.Array
    randomized: Any = ()  # this episode's values of the model's randomised arrays


class PhysicsEnv(Env):
    """Wraps any `stock` that has `action_size`, `reset(key)` and `step(state, action)`.

    Both give a state with `obs`, `reward`, `done` and perhaps `metrics`. With `randomize`, each
    reset draws a new physics model, which replaces the attribute `model_attribute` of `stock`.
    """

    model_attribute, is_custom = "_mjx_model", False

    def __init__(
        self,
        stock: Any,
        name: str,
        args: dict[str, Any],
        max_steps: int,
        randomize: Randomizer | None = None,
    ) -> None:
        self.stock, self.name, self.args, self.max_steps = stock, name, args, max_steps
        self.family = name.partition(":")[0]
        self._randomize, self._attributes = randomize, vars(getattr(stock, "unwrapped", stock))
        if randomize and not (callable(randomize) and self.model_attribute in self._attributes):
            raise JaxesError(
                f"to randomise {name}, pass a function of (model, keys) as randomize, and keep "
                f"the model in the environment's attribute {self.model_attribute}"
            )
        # Environments whose motors have another range rescale inside `step`.
        self.action_space = Box(-1, 1, (stock.action_size,))
        # Jitted, so that the physics is traced once however often it is used.
        self._reset, self._step = jax.jit(self._stock_reset), jax.jit(self._stock_step)
        self._types = steady_types(
            self._reset, lambda _, pair: self._step(*pair, jnp.zeros(stock.action_size))
        )
        self.observation_space = jax.tree.map(
            lambda x: Box(-np.inf, np.inf, x.shape, x.dtype), self._types[0].obs
        )

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        stock, randomized = cast_like(self._reset(key), self._types)
        return PhysicsState(stock, jnp.int32(0), randomized), stock.obs

    def step(self, key: jax.Array, state: PhysicsState, action: jax.Array) -> Transition:
        stock, _ = cast_like(self._step(state.stock, state.randomized, action), self._types)
        time = state.time + 1
        return Transition(
            state._replace(stock=stock, time=time),
            stock.obs,
            as_scalar(stock.reward, float),
            as_scalar(stock.done, bool),
            time >= self.max_steps,
            dict(getattr(stock, "metrics", {})),
        )

    def _stock_reset(self, key: jax.Array) -> tuple[Any, Any]:
        with physics():
            randomized = self._draw(jax.random.fold_in(key, 2**31 - 1)) if self._randomize else ()
            with self._using(randomized):
                return self.stock.reset(jax.random.key_data(key)), randomized

    def _stock_step(self, state: Any, randomized: Any, action: jax.Array) -> tuple[Any, Any]:
        with physics(), self._using(randomized):
            return self.stock.step(state, action), randomized

    def _draw(self, key: jax.Array) -> dict[str, jax.Array]:
        """Only the arrays that vary, so that the others stay constants in a kernel."""
        assert self._randomize is not None
        model = self._attributes[self.model_attribute]
        try:
            batch, axes = self._randomize(model, jax.random.key_data(key)[None])
        except TypeError as error:
            raise JaxesError(
                f"randomize must take (model, keys) and give (model, in_axes): {error}"
            ) from error
        axes = jax.tree.leaves(axes, is_leaf=lambda axis: axis is None)
        arrays = jax.tree.leaves_with_path(batch, is_leaf=lambda x: x is None)
        return {
            jax.tree_util.keystr(path): jnp.squeeze(x, axis)
            for (path, x), axis in zip(arrays, axes, strict=True)
            if axis is not None
        }

    def _using(self, randomized: Any) -> contextlib.AbstractContextManager[None]:
        if not randomized:
            return contextlib.nullcontext()
        model = jax.tree.map_with_path(
            lambda path, x: randomized.get(jax.tree_util.keystr(path), x),
            self._attributes[self.model_attribute],
        )
        return replaced(self._attributes, **{self.model_attribute: model})
