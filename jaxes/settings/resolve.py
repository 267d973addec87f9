"""Fill in what the user left out with tuned settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxes.errors import JaxesError
from jaxes.settings.config import Config, settings_class
from jaxes.settings.run import NETWORK_FIELDS
from jaxes.settings.tuned_es import tuned_es
from jaxes.settings.tuned_gym import tuned_gym
from jaxes.settings.tuned_ppo import tuned_ppo

# With any of these the user has chosen another length or another task.
_CANCEL_THE_TARGET = {"iterations", "max_steps", "env_args"}


def with_tuned(given: Mapping[str, Any], env_name: str) -> Config:
    """The user's values over those tuned for `env_name`, a full name such as "brax:ant".

    `iterations` changes no schedule, so a short run is the start of a longer one.
    """
    asked = Config.from_values(given)
    algo = asked.setup.algo
    mutation = asked.algorithm.get("mutation", "plain")
    tuned = dict(tuned_ppo(env_name) if algo == "ppo" else tuned_es(env_name, algo, mutation))
    policy = asked.setup.policy if "policy" in given else None
    tuned |= tuned_gym(env_name, asked.setup, policy, mutation)
    if "policy" in given and asked.setup.policy != tuned.get("policy", "mlp"):
        tuned = {name: value for name, value in tuned.items() if name not in NETWORK_FIELDS}
    if _CANCEL_THE_TARGET & set(given):
        tuned.pop("target_return", None)
    config = Config.from_values(tuned | dict(given) | {"env": env_name})
    settings_class(algo)(**config.algorithm)
    env_args = tuned.get("env_args", {}) | config.setup.env_args
    return dataclasses.replace(config, setup=dataclasses.replace(config.setup, env_args=env_args))


def check_plain_values(given: Mapping[str, Any]) -> None:
    """Raise what is wrong in whichever family the environment is, without importing one."""
    family, _, name = Config.from_values(given).setup.env.rpartition(":")
    errors = []
    for candidate in [family] if family else ["gymnax", "brax"]:
        try:
            with_tuned(given, f"{candidate}:{name}")
        except JaxesError as error:
            errors.append(error)
        else:
            return
    if len(set(map(str, errors))) == 1:
        raise errors[0]
