"""The private names of dependencies that `jaxes.host` relies on."""

import logging

import gymnasium
import jax

from tests.host_envs import Walk


def test_a_time_limit_is_kept_in_max_episode_steps():
    env = gymnasium.wrappers.TimeLimit(Walk(), 7)
    assert vars(env).get("_max_episode_steps") == 7, "update gym_env.py and gym_simulators.py"


def test_jax_logs_a_failed_callback_under_the_name_that_is_filtered():
    module = jax.pure_callback.__globals__
    assert module.get("logger") is logging.getLogger("jax._src.callback"), "update callbacks.py"
