"""The merging of the user's values, inherited ones and tuned ones. It needs no JAX."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from jaxes.algorithms.protocol import Algorithm, choices_of
from jaxes.algorithms.table import entry_of
from jaxes.settings.run import LENGTHS, NETWORK_FIELDS, LoopSettings, Setup
from jaxes.settings.tuning import tuned_values
from jaxes.storage.config import Config, parse_values
from jaxes.storage.folder import RunFolder

# An agent needs the network and the inputs that it was trained with.
INHERITED = {"policy", *NETWORK_FIELDS, "normalize_obs", "policy_obs", "policy_format"}


def check_given(values: Mapping[str, Any], typed: Collection[str] = ()) -> dict[str, Any]:
    """The user's values, typed and checked, over those that the run `init_from` passes on.

    `typed` names those from the command line, which alone may stand for the user's own code.
    """
    given = parse_values(values)
    settings = entry_of(given["algo"]).settings
    if "fitness" in typed:  # tuned levels are for those who want the return
        levels = ["target_return"] + ["restart_below"] * hasattr(settings, "restart_below")
        given = dict.fromkeys(levels) | given
    if given.get("init_from") is not None:
        origin = RunFolder(given["init_from"]).config
        origin.setup.check_given({"policy"} - set(given), "pass it again")
        source = origin.values()
        known = {field.name for field in (*fields(Setup), *fields(settings))}
        given = {name: source[name] for name in known & INHERITED & set(source)} | given
    config = Config.from_parsed(given)
    config.setup.check_buildable(typed)
    settings(**config.algorithm)
    return {name: value for name, value in given.items() if name not in ("custom", "sources")}


def with_tuned(given: Mapping[str, Any], env_name: str) -> Config:
    """The user's values over those tuned for `env_name`, a full name such as "brax:ant"."""
    values = {"algo": Setup.algo, **given, "env": env_name}
    entry = entry_of(values["algo"])
    tuned = tuned_values(entry.tuned, values) if entry.tuned else {}
    env_args = tuned.get("env_args", {}) | values.get("env_args", {})
    return Config.from_values(tuned | values | {"env_args": env_args})


def tuned_loop(algo: Algorithm, given: Mapping[str, Any]) -> LoopSettings:
    """The options of `jaxes.train` over those tuned for `algo`. A length of None is left out."""
    given = {k: v for k, v in given.items() if v is not None or k not in LENGTHS}
    choices, tuned = choices_of(algo), {}
    if choices is not None and (rules := entry_of(algo.name).tuned):
        tuned = tuned_values(rules, choices.facts | given)
    own = {field.name: tuned[field.name] for field in fields(LoopSettings) if field.name in tuned}
    return LoopSettings(**own | given)
