"""Tuned settings for PPO. docs/ppo.md has their scores."""

from typing import Any

# Keys are `PPOSettings` fields, or "iterations", "policy", "hidden" and "activation".
_FAMILIES: dict[str, dict[str, Any]] = {
    "gymnax": {"iterations": 200, "hidden": (64, 64), "learning_rate_decay": 0.1},
    "brax": {
        "iterations": 500,
        "hidden": (64, 64),
        "activation": "silu",
        "num_envs": 1024,
        "unroll": 32,
        "minibatches": 16,
        "discount": 0.97,
        "entropy_weight": 0.001,
        "learning_rate": 6e-4,
        "learning_rate_decay": 0.3,
    },
}
_MINATAR = {
    "iterations": 1000,
    "activation": "relu",
    "num_envs": 256,
    "unroll": 32,
    "epochs": 2,
    "discount": 0.995,
    "learning_rate": 2e-3,
    "learning_rate_decay": 0.3,
    "normalize_obs": False,
}
_ENVIRONMENTS: dict[str, dict[str, Any]] = {
    "gymnax:CartPole-v1": {"iterations": 100},
    "gymnax:Asterix-MinAtar": _MINATAR,
    # With less entropy the paddle settles on the first ball that it cannot easily reach.
    "gymnax:Breakout-MinAtar": _MINATAR | {"entropy_weight": 0.1},
    "gymnax:Freeway-MinAtar": _MINATAR,
    "gymnax:SpaceInvaders-MinAtar": _MINATAR,
}


def tuned_ppo(env_name: str) -> dict[str, Any]:
    """The settings for a full name such as "brax:ant": its own, over those of its family."""
    tuned = _FAMILIES.get(env_name.split(":")[0], {}) | _ENVIRONMENTS.get(env_name, {})
    # The learning rate falls over the whole of the tuned run.
    return tuned | {"decay_iterations": tuned["iterations"]} if tuned else {}
