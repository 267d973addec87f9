"""Networks, and the code that prepares their inputs and turns their outputs into actions."""

from jaxes.policies.agent import Agent
from jaxes.policies.networks import GRU, MLP, NETWORKS, Conv, ConvGRU, Network
from jaxes.policies.policy import Policy, init_params
from jaxes.policies.statistics import Moments, RunningStats
