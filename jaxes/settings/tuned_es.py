"""Tuned settings for the evolution strategies."""

from typing import Any

# Keys are `ESSettings` fields, or "iterations", "policy", "hidden" and "activation".
_FAMILIES: dict[str, dict[str, Any]] = {
    "gymnax": {
        "iterations": 200,
        "hidden": (16,),
        "episodes": 4,
        "sigma": 0.2,
        "learning_rate": 0.05,
        "learning_rate_decay": 0.2,
        "decay_iterations": 200,
    },
    "brax": {
        "iterations": 600,
        "hidden": (32, 32, 32, 32),
        "sigma": 0.05,
        "sigma_decay": 0.2,
        "learning_rate": 0.01,
        "learning_rate_decay": 0.1,
        "decay_iterations": 600,
    },
}
_ENVIRONMENTS: dict[str, dict[str, Any]] = {}


# These follow a gradient with Adam. The others select members, and need far more noise to do so.
_CLIMBERS = ("openai-es", "open-es", "ars", "asebo", "esmc", "guided-es", "pgpe")
_OF_CLIMBERS = ("sigma", "sigma_decay", "learning_rate", "learning_rate_decay", "decay_iterations")


def strategy_defaults(strategy: str) -> dict[str, Any]:
    """Where a strategy's defaults differ from those of `ESSettings`, on any environment."""
    return {} if strategy in _CLIMBERS else {"sigma": 0.5}


def tuned_es(env_name: str, strategy: str, mutation: str = "plain") -> dict[str, Any]:
    """The settings for a full name such as "brax:ant": its own, over those of its family."""
    tuned = _FAMILIES.get(env_name.split(":")[0], {}) | _ENVIRONMENTS.get(env_name, {})
    if strategy not in _CLIMBERS:
        tuned = {key: value for key, value in tuned.items() if key not in _OF_CLIMBERS}
    if strategy == "pgpe":  # it adapts sigma itself
        tuned.pop("sigma_decay", None)
    return strategy_defaults(strategy) | tuned
