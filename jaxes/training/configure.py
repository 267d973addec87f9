"""From what the user gave to a whole config. Nothing here imports JAX."""

from collections.abc import Mapping
from typing import Any

from jaxes.algorithms.table import entry_of
from jaxes.errors import JaxesError
from jaxes.settings.run import NETWORK_FIELDS, Setup
from jaxes.settings.tuning import tuned_values
from jaxes.storage.config import Config, parse_values
from jaxes.storage.folder import RunFolder

# An agent needs the network and the inputs that it was trained with.
_INHERITED = {"policy", *NETWORK_FIELDS, "normalize_obs", "policy_obs", "policy_format"}


def check_given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The user's values with their types, over those that the run `init_from` passes on.

    It raises what is wrong in whichever family the environment is, without importing one.
    """
    given = parse_values(values)
    if given.get("init_from") is not None:
        source = RunFolder(given["init_from"]).read_config().values()
        known = {*vars(Setup(given["env"])), *vars(entry_of(given["algo"]).settings())}
        given = {name: source[name] for name in known & _INHERITED & set(source)} | given
    Config.from_parsed(given).setup.check_buildable()
    family, _, name = given["env"].rpartition(":")
    errors = []
    for candidate in [family] if family else ["gymnax", "brax"]:
        try:
            with_tuned(given, f"{candidate}:{name}")
        except JaxesError as error:
            errors.append(error)
        else:
            return given
    if len(set(map(str, errors))) == 1:
        raise errors[0]
    return given


def with_tuned(given: Mapping[str, Any], env_name: str) -> Config:
    """The user's values over those tuned for `env_name`, a full name such as "brax:ant"."""
    values = {"algo": Setup.algo, **given, "env": env_name}
    entry = entry_of(values["algo"])
    tuned = tuned_values(entry.tuned, values) if entry.tuned else {}
    env_args = tuned.get("env_args", {}) | values.get("env_args", {})
    config = Config.from_values(tuned | values | {"env_args": env_args})
    entry.settings(**config.algorithm)
    return config
