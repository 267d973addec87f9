"""Simulators outside JAX: the worker processes that step them, and rollouts on them."""
