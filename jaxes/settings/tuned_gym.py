"""Settings for gym and envpool environments. docs/gym.md says which have a measured score."""

import importlib.util
from typing import Any

from jaxes.settings.run import Setup

# With ReLU, an evolution strategy settles on a constant action.
_PICTURES = {"channels": (4, 4), "kernels": (8, 4), "strides": (4, 4), "activation": "tanh"}
_LARGE_PICTURES = {
    "channels": (32, 64, 64),
    "kernels": (8, 4, 3),
    "strides": (4, 2, 1),
    "activation": "relu",
}
_OPENAI_ES = {"sigma": 0.1, "learning_rate": 0.03}

_ES = {"iterations": 200, "hidden": (16,), "population": 48, "episodes": 2, "sigma": 0.15}
_ATARI_ES = {
    "iterations": 40,
    "hidden": (16,),
    "population": 32,
    "episodes": 1,
    "sigma": 0.1,
    "eval_every": 4,
    "eval_episodes": 16,
    # A policy that never serves the ball would play for half an hour of the game's time.
    "max_steps": 2000,
}
_PPO = {
    "iterations": 200,
    "hidden": (64, 64),
    "num_envs": 32,
    "unroll": 256,
    "epochs": 8,
    "minibatches": 16,
    "learning_rate": 6e-4,
    "learning_rate_decay": 0.1,
    "eval_every": 25,
}
# With a hidden layer after the convolutions and half the generations, it gets no further on
# Space Invaders than a constant action.
_ATARI_OPENAI_ES = {"iterations": 80, "hidden": (), "learning_rate": 0.04}
# The usual settings for PPO on Atari.
_ATARI_PPO = {
    "iterations": 10_000,
    "hidden": (512,),
    "num_envs": 8,
    "unroll": 128,
    "epochs": 3,
    "minibatches": 4,
    "learning_rate": 2.5e-4,
    "ratio_clip": 0.1,
    "clip_rewards": True,
    "normalize_rewards": False,
    "normalize_obs": False,
    "eval_every": 250,
    "eval_episodes": 8,
}
_ENVIRONMENTS: dict[tuple[str, str], dict[str, Any]] = {
    ("LunarLander-v3", "cma-es"): {"eval_every": 10, "target_return": 240.0},
    ("BipedalWalker-v3", "ppo"): {
        "iterations": 500,
        "entropy_weight": 0.0,
        "eval_every": 50,
        "target_return": 305.0,
    },
}


def tuned_gym(env_name: str, asked: Setup, policy: str | None, mutation: str) -> dict[str, Any]:
    """The settings for a full name, and for the `policy` if the user has chosen one."""
    family, _, name = env_name.partition(":")
    if family not in ("gym", "envpool"):
        return {}
    is_atari, is_ppo = _is_atari(name), asked.algo == "ppo"
    has_pictures = (is_atari and asked.env_args.get("obs_type") != "ram") or "CarRacing" in name
    tuned: dict[str, Any] = {"policy": policy or ("conv" if has_pictures else "mlp")}
    if is_ppo:
        tuned |= _PPO | (_ATARI_PPO if is_atari else {})
    else:
        tuned |= _ES | (_OPENAI_ES if asked.algo == "openai-es" else {})
        tuned |= _ATARI_ES if is_atari else {}
    if has_pictures and tuned["policy"].startswith("conv"):
        tuned |= _LARGE_PICTURES if is_ppo else _PICTURES
    if is_atari and (asked.algo, tuned["policy"]) == ("openai-es", "conv"):
        tuned |= _ATARI_OPENAI_ES
    tuned |= _ENVIRONMENTS.get((name, asked.algo), {})
    if is_ppo:
        tuned["decay_iterations"] = tuned["iterations"]
    elif mutation != "plain":
        del tuned["sigma"]  # it has another meaning there
    return tuned


def _is_atari(name: str) -> bool:
    """Only the registry tells Breakout-v0 from CartPole-v0. envpool's games are all v5."""
    if not name.endswith(("-v0", "-v4", "-v5")) or not importlib.util.find_spec("ale_py"):
        return False
    import ale_py  # noqa: F401
    import gymnasium

    spec = gymnasium.registry.get(name) or gymnasium.registry.get(f"ALE/{name}")
    return spec is not None and spec.entry_point == "ale_py.env:AtariEnv"
