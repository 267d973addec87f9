"""Environments of every family behind one protocol."""

from jaxes.envs.protocol import Env, Transition
from jaxes.envs.registry import check_env, env_names, make_env, resolve_name
from jaxes.envs.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space
