"""Proximal policy optimisation (Schulman et al., 2017)."""

from jaxes.algorithms.ppo.build import ppo
from jaxes.algorithms.ppo.iteration import PPO, PPOState
