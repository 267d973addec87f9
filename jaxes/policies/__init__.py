"""Networks, and what stands between a network and an environment."""

from jaxes.policies.agent import Agent
from jaxes.policies.networks import MLP, NETWORKS, Network
from jaxes.policies.policy import Policy, init_params
from jaxes.policies.statistics import Moments, RunningStats

__all__ = [
    "MLP",
    "NETWORKS",
    "Agent",
    "Moments",
    "Network",
    "Policy",
    "RunningStats",
    "init_params",
]
