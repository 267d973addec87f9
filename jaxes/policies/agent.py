"""A trained policy, ready for the stock environment."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxes.envs import make_env
from jaxes.errors import JaxesError
from jaxes.policies.actions import to_action, to_stock
from jaxes.policies.observations import pick
from jaxes.policies.policy import Policy
from jaxes.policies.statistics import RunningStats


class Agent(struct.PyTreeNode):
    """A policy with its weights and observation statistics. It is a pytree."""

    policy: Policy = struct.field(pytree_node=False)
    params: Any
    stats: RunningStats | None

    @classmethod
    def from_params(
        cls,
        env: Any,
        policy: Any,
        params: Any,
        stats: RunningStats | None = None,
        policy_obs: str | Sequence[str] = (),
    ) -> "Agent":
        """The agent that acts as one member does in `jaxes.rollout`, given the same arguments.

        `params` are shaped as `init_params` gives them, or are the vector of `ravel_pytree`.
        """
        with jax.core.eval_context():
            fitted = Policy(make_env(env), policy, keys=policy_obs)
        if hasattr(params, "shape"):
            if params.shape != (fitted.size,):
                raise JaxesError(
                    f"this policy has {fitted.size:,} weights, so their vector must have the "
                    f"shape {(fitted.size,)}, not {params.shape}"
                )
            params = fitted.unravel(params)
        fitted.check_params(params)
        return cls(fitted, jax.tree.map(jnp.asarray, params), stats)

    def initial_carry(self) -> Any:
        return self.policy.initial_carry()

    def stats_to_resume(self, normalize_obs: bool) -> RunningStats | None:
        """The statistics for training that starts from this agent, if the setting agrees."""
        if (self.stats is not None) != normalize_obs:
            raise JaxesError(
                "the agent's weights were made for observations on another scale; "
                f"set normalize_obs to {not normalize_obs}"
            )
        return self.stats

    def act(self, obs: Any, carry: Any) -> tuple[Any, Any]:
        """The deterministic action for one raw observation, and the next carry.

        The action is in the environment's own space. `obs` needs only the policy's keys.
        """
        action, carry = _act(self, pick(self.policy.seen_space, obs), carry)
        return jax.tree.map(to_stock, self.policy.action_space, action), carry


@jax.jit
def _act(agent: Agent, obs: Any, carry: Any) -> tuple[Any, Any]:
    outputs, carry = agent.policy.apply(agent.params, agent.stats, obs, carry)
    return to_action(agent.policy.action_space, outputs), carry
