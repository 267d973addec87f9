"""Simulators outside JAX, and the worker processes that step them."""

from jaxes.host.env import HostEnv

__all__ = ["HostEnv"]
