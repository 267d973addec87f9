"""Tuned settings for PPO. docs/ppo.md has their scores."""

from typing import Any

# Keys are `PPOSettings` fields, or "iterations", "policy", "hidden" and "activation".
_FAMILIES: dict[str, dict[str, Any]] = {
    "gymnax": {"iterations": 200, "hidden": (64, 64), "learning_rate_decay": 0.1},
    "brax": {
        "iterations": 300,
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
    "iterations": 600,
    "activation": "relu",
    "num_envs": 256,
    "unroll": 32,
    "epochs": 2,
    "discount": 0.995,
    "entropy_weight": 0.03,
    "learning_rate": 2e-3,
    "learning_rate_decay": 0.3,
    "normalize_obs": False,
}
# With a shorter horizon or less noise, these settle on leaning forward until they fall.
_UPRIGHT = {
    "num_envs": 512,
    "unroll": 64,
    "minibatches": 32,
    "discount": 0.995,
    "initial_std": 1.0,
    "entropy_weight": 0.002,
    "learning_rate": 2e-3,
    "learning_rate_decay": 0.1,
}
_ENVIRONMENTS: dict[str, dict[str, Any]] = {
    # With a shorter horizon, some seeds let the cart drift off again after solving it.
    "gymnax:CartPole-v1": {"iterations": 100, "discount": 0.997, "gae_lambda": 0.98},
    "gymnax:MountainCar-v0": {"num_envs": 128, "entropy_weight": 0.05},
    # Timid actions never find the goal, and standing still then costs the least.
    "gymnax:MountainCarContinuous-v0": {
        "iterations": 100,
        "num_envs": 128,
        "initial_std": 1.5,
        "discount": 0.999,
    },
    "gymnax:Asterix-MinAtar": _MINATAR,
    # With less entropy, the paddle never learns to cross the screen for a far ball.
    "gymnax:Breakout-MinAtar": _MINATAR
    | {
        "discount": 0.999,
        "gae_lambda": 0.9,
        "entropy_weight": 0.15,
        "learning_rate": 4e-3,
        "learning_rate_decay": 1.0,
    },
    "gymnax:Freeway-MinAtar": _MINATAR,
    "gymnax:Seaquest-MinAtar": _MINATAR,
    "gymnax:SpaceInvaders-MinAtar": _MINATAR,
    "brax:ant": {"iterations": 500},
    "brax:hopper": _UPRIGHT,
    "brax:walker2d": _UPRIGHT,
    "brax:inverted_pendulum": {"iterations": 50},
    "brax:inverted_double_pendulum": _UPRIGHT | {"iterations": 200, "initial_std": 0.3},
    "brax:reacher": {"num_envs": 128, "unroll": 250, "initial_std": 0.3, "learning_rate": 2e-3},
}


def tuned_ppo(env_name: str) -> dict[str, Any]:
    """The settings for a full name such as "brax:ant": its own, over those of its family."""
    tuned = _FAMILIES.get(env_name.split(":")[0], {}) | _ENVIRONMENTS.get(env_name, {})
    # The learning rate falls over the whole of the tuned run.
    return tuned | {"decay_iterations": tuned["iterations"]} if tuned else {}
