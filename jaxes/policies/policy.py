"""A flax module fitted to an environment's observations and actions."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError

from jaxes.envs import Box, Discrete, Env, make_env
from jaxes.errors import JaxesError
from jaxes.policies.actions import output_size, to_action
from jaxes.policies.modules import as_pure
from jaxes.policies.networks import Network
from jaxes.policies.statistics import RunningStats


class Policy:
    """Pure functions of one observation. `outputs` replaces the action space's size."""

    # The rollout can play a variant of a policy whose members are more than their weights.
    # Such a variant replaces `member_axes`, `members`, `alone` and `apply`.
    member_axes: Any = 0

    def __init__(self, env: Env, module: Any, outputs: int | None = None) -> None:
        self.module = module
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.outputs = outputs or output_size(env.action_space)
        if isinstance(module, Network):
            module = module.clone(outputs=self.outputs)
        example = self._encode(self.blank_observation())
        try:
            self.init, self._apply, self.initial_carry = as_pure(module, example)
            self.param_shapes = jax.eval_shape(self.init, jax.random.key(0))
            given, _ = jax.eval_shape(self._apply, self.param_shapes, example, self.initial_carry())
        except JaxesError:
            raise
        except (AssertionError, FlaxError, TypeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise JaxesError(
                f"{type(module).__name__} cannot take an observation of shape "
                f"{jax.tree.map(jnp.shape, example)}, with no batch axis or random key: {reason}"
            ) from error
        self.size = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.param_shapes))
        if getattr(given, "size", None) != self.outputs:
            raise JaxesError(
                f"{type(module).__name__} returns {getattr(given, 'shape', type(given).__name__)} "
                f"but {env.name} needs one array of {self.outputs} outputs; change its last layer"
            )

    def apply(
        self, params: Any, stats: RunningStats | None, obs: Any, carry: Any
    ) -> tuple[jax.Array, Any]:
        """Logits or values before squashing, [output], and the next carry, from a raw `obs`."""
        outputs, next_carry = self._apply(params, self.inputs(stats, obs), carry)
        next_carry = jax.tree.map(lambda x, old: x.astype(jnp.result_type(old)), next_carry, carry)
        return outputs.reshape(self.outputs), next_carry

    def action(self, outputs: jax.Array) -> jax.Array:
        return to_action(self.action_space, outputs)

    def unravel(self, weights: jax.Array) -> Any:
        """Params from a flat vector, [weight], in the order of `ravel_pytree`."""
        return split_like(weights, self.param_shapes)

    def members(self, weights: Any) -> Any:
        """What `apply` takes as params, batched on `member_axes`, from [member, weight]."""
        return jax.vmap(self.unravel)(weights)

    def alone(self, params: Any) -> Any:
        """One policy's params as a population of one."""
        return jax.tree.map(lambda x: x[None], params)

    def inputs(self, stats: RunningStats | None, obs: Any) -> Any:
        """What the module sees: Box parts standardised by `stats`, Discrete parts one-hot."""
        encoded, structure = jax.tree.flatten(self._encode(obs))
        if stats is None:
            return structure.unflatten(encoded)
        standard = iter(stats.normalize(self.measured(obs)))
        spaces = jax.tree.leaves(self.observation_space)
        return structure.unflatten(
            next(standard) if isinstance(space, Box) else part
            for space, part in zip(spaces, encoded, strict=True)
        )

    def measured(self, obs: Any) -> list[jax.Array]:
        """The parts of an observation that statistics are kept of."""
        spaces, structure = jax.tree.flatten(self.observation_space)
        parts = zip(spaces, structure.flatten_up_to(_with_plain_dicts(obs)), strict=True)
        return [_as_float(space, x) for space, x in parts if isinstance(space, Box)]

    def empty_stats(self) -> RunningStats:
        return RunningStats.empty(self.measured(self.blank_observation()))

    def blank_observation(self) -> Any:
        return jax.tree.map(
            lambda s: jnp.zeros(s.shape, s.dtype) if isinstance(s, Box) else jnp.int32(0),
            self.observation_space,
        )

    def _encode(self, obs: Any) -> Any:
        def encode(space: Box | Discrete, x: Any) -> jax.Array:
            x = jnp.asarray(x)
            expected = space.shape if isinstance(space, Box) else ()
            if jnp.shape(x) != expected:
                raise JaxesError(
                    f"the policy takes one observation of shape {expected}, not {jnp.shape(x)}; "
                    "use jax.vmap for a batch"
                )
            return _as_float(space, x) if isinstance(space, Box) else jax.nn.one_hot(x, space.n)

        return jax.tree.map(encode, self.observation_space, _with_plain_dicts(obs))


def _with_plain_dicts(obs: Any) -> Any:
    """To JAX, an OrderedDict or a FrozenDict is another structure than a dict."""
    if isinstance(obs, Mapping):
        return {name: _with_plain_dicts(part) for name, part in obs.items()}
    return tuple(map(_with_plain_dicts, obs)) if isinstance(obs, tuple) else obs


def _as_float(space: Box, x: Any) -> jax.Array:
    """Bytes, such as pixels, run from 0 to 1."""
    is_bytes = space.dtype == np.uint8 and (space.high == 255).all()
    return jnp.asarray(x, float) / 255 if is_bytes else jnp.asarray(x, float)


def split_like(flat: jax.Array, shapes: Any) -> Any:
    """Cut a vector into a pytree with the shapes and dtypes of `shapes`."""
    leaves, structure = jax.tree.flatten(shapes)
    parts = jnp.split(flat, np.cumsum([leaf.size for leaf in leaves[:-1]], dtype=int))
    return structure.unflatten(
        part.reshape(leaf.shape).astype(leaf.dtype)
        for part, leaf in zip(parts, leaves, strict=False)
    )


def init_params(env: Any, policy: Any, key: jax.Array) -> Any:
    """Fresh weights of one policy for `env`. `jax.vmap` over `key` gives a population."""
    return Policy(make_env(env), policy).init(key)
