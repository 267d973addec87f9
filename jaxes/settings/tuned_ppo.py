"""Tuned settings for PPO."""

from typing import Any

# Keys are `PPOSettings` fields, or "iterations", "policy", "hidden" and "activation".
_FAMILIES: dict[str, dict[str, Any]] = {
    "gymnax": {
        "iterations": 200,
        "hidden": (64, 64),
        "learning_rate_decay": 0.1,
        "decay_iterations": 200,
    },
    "brax": {
        "iterations": 1000,
        "hidden": (64, 64),
        "num_envs": 1024,
        "unroll": 32,
        "minibatches": 16,
        "discount": 0.97,
        "learning_rate_decay": 0.1,
        "decay_iterations": 1000,
    },
}
_ENVIRONMENTS: dict[str, dict[str, Any]] = {}


def tuned_ppo(env_name: str) -> dict[str, Any]:
    """The settings for a full name such as "brax:ant": its own, over those of its family."""
    return _FAMILIES.get(env_name.split(":")[0], {}) | _ENVIRONMENTS.get(env_name, {})
