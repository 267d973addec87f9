"""Tuned settings for the evolution strategies."""

from typing import Any

# Keys are those of a run's config. The values are tuned for OpenAI-ES.
_FAMILIES: dict[str, dict[str, Any]] = {
    "gymnax": {
        "iterations": 200,
        "hidden": (16,),
        "episodes": 4,
        "eval_episodes": 128,
        "sigma": 0.5,
        "learning_rate": 0.1,
        "learning_rate_decay": 0.2,
        "decay_iterations": 200,
    },
    "brax": {
        "iterations": 800,
        "hidden": (32, 32, 32, 32),
        "sigma": 0.05,
        "sigma_decay": 0.2,
        "learning_rate": 0.01,
        "learning_rate_decay": 0.1,
        "decay_iterations": 800,
    },
}
_MINATAR = {
    "policy": "conv",
    "channels": (8,),
    "hidden": (),
    "activation": "relu",
    "population": 128,
    "episodes": 4,
    "eval_episodes": 32,
    "sigma": 0.05,
    "learning_rate": 0.02,
    "learning_rate_decay": 0.5,
}
_ENVIRONMENTS: dict[str, dict[str, Any]] = {
    # Small steps end in a local optimum, where the pendulum spins for ever.
    "gymnax:Pendulum-v1": {
        "hidden": (32,),
        "population": 192,
        "sigma": 0.6,
        "learning_rate": 0.3,
        "weight_decay": 0.002,
    },
    "gymnax:MemoryChain-bsuite": {"policy": "gru", "episodes": 8},
    "gymnax:Catch-bsuite": {"episodes": 8},
    **{
        f"gymnax:{game}-MinAtar": _MINATAR
        for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
    },
}
_CMA_ON_CLASSIC_CONTROL = {"population": 64, "episodes": 10}

# These follow a gradient with Adam. The others select members, and need more noise to do so.
_CLIMBERS = ("openai-es", "open-es", "ars", "asebo", "esmc", "guided-es", "pgpe")
_OF_CLIMBERS = (
    "sigma_decay",
    "learning_rate",
    "learning_rate_decay",
    "decay_iterations",
    "weight_decay",
)


def strategy_defaults(strategy: str, mutation: str = "plain") -> dict[str, Any]:
    """Where the defaults differ from those of `ESSettings`, on any environment."""
    if mutation != "plain":
        # sm-g magnifies sigma up to a hundredfold; to sm-r it is a distance between outputs.
        return {"sigma": 0.05 if mutation in ("sm-g-sum", "sm-g-abs", "sm-g-so") else 0.5}
    return {} if strategy in _CLIMBERS else {"sigma": 0.5}


def tuned_es(env_name: str, strategy: str, mutation: str = "plain") -> dict[str, Any]:
    """The settings for a full name such as "brax:ant": its own, over those of its family."""
    family = env_name.split(":")[0]
    tuned = dict(_FAMILIES.get(family, {}))
    if strategy == "cma-es" and family == "gymnax":
        tuned |= _CMA_ON_CLASSIC_CONTROL
    tuned |= _ENVIRONMENTS.get(env_name, {})
    if strategy not in _CLIMBERS:
        tuned = {key: value for key, value in tuned.items() if key not in _OF_CLIMBERS}
    if strategy == "pgpe":  # it adapts sigma itself
        tuned.pop("sigma_decay", None)
    defaults = strategy_defaults(strategy, mutation)
    return defaults | tuned if mutation == "plain" else tuned | defaults
