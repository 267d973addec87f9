"""A trained policy, ready for the stock environment."""

from typing import Any

import jax
from flax import struct

from jaxes.errors import JaxesError
from jaxes.policies.policy import Policy
from jaxes.policies.statistics import RunningStats


class Agent(struct.PyTreeNode):
    """Weights and observation statistics. It is a pytree, so it can enter and leave `jax.jit`."""

    policy: Policy = struct.field(pytree_node=False)
    params: Any
    stats: RunningStats | None

    def initial_carry(self) -> Any:
        return self.policy.initial_carry()

    def stats_to_resume(self, normalize_obs: bool) -> RunningStats | None:
        """Its statistics, for training that starts from this agent."""
        if (self.stats is not None) != normalize_obs:
            raise JaxesError(
                "the agent's weights were made for observations on another scale; "
                f"set normalize_obs to {not normalize_obs}"
            )
        return self.stats

    def act(self, obs: Any, carry: Any) -> tuple[jax.Array, Any]:
        """The deterministic action for one raw observation, and the next carry."""
        return _act(self, obs, carry)


@jax.jit
def _act(agent: Agent, obs: Any, carry: Any) -> tuple[jax.Array, Any]:
    outputs, carry = agent.policy.apply(agent.params, agent.stats, obs, carry)
    return agent.policy.action(outputs), carry
