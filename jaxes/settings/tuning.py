"""The merging of tuned settings, which are lists of rules in tuned/*.toml.

A rule holds settings, which replace those of the rules before it, and may have these keys:

- `when`: facts that must all match a pattern such as "brax:*", or one of a list of patterns.
  The facts are the user's settings, the settings tuned so far, `atari` and `pictures`.
- `unless`: facts that must not all match.
- `drop`: settings that are left out, whichever rule sets them.
- `any_policy`: the layer sizes hold for any policy, and not only for the tuned one.
"""

import importlib.util
import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from jaxes.settings.run import LENGTHS, NETWORK_FIELDS, Setup

_ANOTHER_TASK = {"max_steps", "env_args", "fitness"}  # whose returns are on another scale
# Tuned settings that no longer hold once the user has given any of the others.
_CANCELLED_BY = {
    "target_return": {*_ANOTHER_TASK, *LENGTHS},
    "restart_below": _ANOTHER_TASK,
    "iterations": {"env_steps"},
}


def tuned_values(rules: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """What tuned/`rules` advises for the user's settings, in which `env` is a full name.

    `iterations` changes no schedule, so a short run is the start of a longer one.
    """
    text = Path(__file__).with_name("tuned").joinpath(rules).read_text(encoding="utf-8")
    known = {**given, **_screen_facts(given.get("env", ""), given.get("env_args", {}))}
    tuned: dict[str, Any] = {}
    chosen = {name for name, value in given.items() if value is not None}
    dropped = {name for name, others in _CANCELLED_BY.items() if others & chosen}
    for rule in tomllib.loads(text)["rule"]:
        facts = {"policy": Setup.policy} | tuned | known
        when, unless = rule.pop("when", {}), rule.pop("unless", None)
        if _matches(facts, when) and not (unless and _matches(facts, unless)):
            dropped.update(rule.pop("drop", ()))
            tuned |= rule
    policy = tuned.get("policy", Setup.policy)
    if not tuned.pop("any_policy", False) and given.get("policy", policy) != policy:
        dropped.update(NETWORK_FIELDS)
    return {name: value for name, value in tuned.items() if name not in dropped}


def _matches(facts: Mapping[str, Any], patterns: Mapping[str, Any]) -> bool:
    return all(
        any(
            fnmatchcase(str(facts.get(name)), str(pattern))
            for pattern in (options if isinstance(options, list) else [options])
        )
        for name, options in patterns.items()
    )


def _screen_facts(env: str, env_args: Mapping[str, Any]) -> dict[str, bool]:
    """Whether a gym or envpool environment is an Atari game, and whether it shows pictures."""
    family, _, name = env.partition(":")
    if family not in ("gym", "envpool"):
        return {}
    atari = _is_atari(name)
    pictures = (atari and env_args.get("obs_type") != "ram") or "CarRacing" in name
    return {"atari": atari, "pictures": pictures}


def _is_atari(name: str) -> bool:
    """Whether gymnasium registers `name` as an Atari game. envpool's games are all v5."""
    if not name.endswith(("-v0", "-v4", "-v5")) or not importlib.util.find_spec("ale_py"):
        return False
    import ale_py  # noqa: F401
    import gymnasium

    spec = gymnasium.registry.get(name) or gymnasium.registry.get(f"ALE/{name}")
    return spec is not None and spec.entry_point == "ale_py.env:AtariEnv"
