"""Simulators outside JAX, and the worker processes that step them."""

from jaxes.envs.host.env import HostEnv

__all__ = ["HostEnv"]
