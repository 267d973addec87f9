"""A flax module fitted to an environment's observations and actions."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs import make_env
from jaxes.envs.protocol import BaseEnv
from jaxes.envs.spaces import Box, Discrete, Packed, as_box, zeros
from jaxes.errors import JaxesError
from jaxes.policies import actions, observations
from jaxes.policies.modules import as_pure
from jaxes.policies.networks import NETWORKS, Convolutional, Network
from jaxes.policies.statistics import RunningStats
from jaxes.settings.algorithm import POLICY_FORMAT, as_keys


class Policy:
    """A network with the code before and after it, as pure functions of one observation.

    Args:
        env: gives the spaces.
        module: a linen or NNX module.
        outputs: makes it a critic, with so many outputs.
        keys: those of a Dict observation that it sees. With none, a critic sees all, and a policy
            all but the privileged ones.
        format: 1 for the policies of jaxes 0.1, which see every key, take an image's last axis
            for its channels, and squash and round every choice but a lone Discrete.
    """

    # The rollout can play a variant of a policy whose members are more than their weights.
    # Such a variant replaces `member_axes`, `members`, `alone` and `apply`.
    member_axes: Any = 0

    def __init__(
        self,
        env: BaseEnv,
        module: Any,
        outputs: int | None = None,
        *,
        keys: str | Sequence[str] = (),
        format: int = POLICY_FORMAT,
    ) -> None:
        self.module, self.keys, self.format = module, as_keys("policy_obs", keys), format
        self.observation_space = self.seen_space = env.observation_space
        if self.keys:
            self.seen_space = observations.with_keys(env.observation_space, self.keys)
        elif outputs is None and format > 1:
            self.seen_space = observations.without_privileged(env.observation_space)
        if not jax.tree.leaves(self.seen_space):
            raise JaxesError(
                f"every observation of {env.name} is privileged; name the policy's with policy_obs"
            )

        self._packed = env.action_space if isinstance(env.action_space, Packed) else None
        self.action_space = self._packed.parts if self._packed else env.action_space
        if format == 1 and not isinstance(self.action_space, Discrete):
            self.action_space = jax.tree.map(as_box, self.action_space)
        self.outputs = outputs or actions.output_size(self.action_space)

        if isinstance(module, Network):
            module = module.clone(outputs=self.outputs)
        pure = as_pure(module, self.inputs(None, zeros(self.seen_space)), in_eval_mode=format > 1)
        self.init, self._apply, self.initial_carry, self.param_shapes, given = pure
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

    def inputs(self, stats: RunningStats | None, obs: Any) -> Any:
        """What the module is given for a raw `obs`."""
        inputs = observations.to_inputs(self.observation_space, self.seen_space, stats, obs)
        if isinstance(self.module, Convolutional) and self.format > 1:
            return jax.tree.map(observations.channels_last, inputs)
        return inputs

    def action(self, outputs: jax.Array) -> Any:
        """The deterministic action, as a rollout gives it to the environment."""
        return self.pack(actions.to_action(self.action_space, outputs))

    def pack(self, action: Any) -> Any:
        """An action of the stock space, as a rollout gives it to the environment."""
        return self._packed.pack(action) if self._packed else action

    def decisive(self, outputs: jax.Array) -> Any:
        """The outputs that must be finite."""
        return actions.decisive(self.action_space, outputs)

    def check_params(self, params: Any, leading: int = 0) -> None:
        """Refuse weights that do not have this policy's shapes after so many leading axes."""
        given = dict(jax.tree.leaves_with_path(params))
        for path, leaf in jax.tree.leaves_with_path(self.param_shapes):
            if path not in given or np.shape(given[path])[leading:] != leaf.shape:
                raise JaxesError(
                    f"the weights do not fit this policy and environment: params"
                    f"{jax.tree_util.keystr(path)} must have the shape {leaf.shape}"
                    + (" for each member" if leading else ", that of a single member")
                )

    def unravel(self, weights: jax.Array) -> Any:
        """Params from a flat vector, [weight], in the order of `ravel_pytree`."""
        return split_like(weights, self.param_shapes)

    def members(self, weights: Any) -> Any:
        """What `apply` takes as params, batched on `member_axes`, from [member, weight]."""
        return jax.vmap(self.unravel)(weights)

    def alone(self, params: Any) -> Any:
        """One policy's params as a population of one."""
        return jax.tree.map(lambda x: x[None], params)

    def measured(self, obs: Any) -> list[jax.Array]:
        """The parts of a whole observation that statistics are kept of."""
        return observations.measured(self.observation_space, obs)

    def empty_stats(self) -> RunningStats:
        """Statistics of no observations."""
        stats = RunningStats.empty(self.measured(self.blank_observation()))
        return stats._replace(flags=jax.tree.map(jnp.logical_and, stats.flags, self.may_be_flags))

    @property
    def may_be_flags(self) -> list[bool]:
        """For each `measured` part, whether a feature of zeros and ones passes unchanged.

        A built-in network masks nothing, so its float images are never flags: one of zeros and
        ones, such as MinAtar's, is too faint for ES unless it is standardised.
        """
        own = type(self.module) not in NETWORKS.values()
        boxes = [part for part in jax.tree.leaves(self.observation_space) if isinstance(part, Box)]
        return [own or len(box.shape) < 3 or box.dtype.kind != "f" for box in boxes]

    def blank_observation(self) -> Any:
        return zeros(self.observation_space)


def split_like(flat: jax.Array, shapes: Any) -> Any:
    """Cut a vector into a pytree with the shapes and dtypes of `shapes`."""
    leaves, structure = jax.tree.flatten(shapes)
    parts = jnp.split(flat, np.cumsum([leaf.size for leaf in leaves[:-1]], dtype=int))
    return structure.unflatten(
        part.reshape(leaf.shape).astype(leaf.dtype)
        for part, leaf in zip(parts, leaves, strict=False)
    )


def init_params(env: Any, policy: Any, key: jax.Array, policy_obs: str | Sequence[str] = ()) -> Any:
    """Fresh weights of one policy for `env`. `jax.vmap` over `key` gives a population."""
    return Policy(make_env(env), policy, keys=policy_obs).init(key)
