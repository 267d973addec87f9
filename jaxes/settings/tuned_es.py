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


def tuned_es(env_name: str, strategy: str) -> dict[str, Any]:
    """The settings for a full name such as "brax:ant": its own, over those of its family."""
    return _FAMILIES.get(env_name.split(":")[0], {}) | _ENVIRONMENTS.get(env_name, {})
