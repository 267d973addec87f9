"""`jaxes.es`: from the user's arguments to a generation."""

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxes.algorithms.es.generation import ES
from jaxes.algorithms.es.openai_es import OpenAIES
from jaxes.algorithms.es.shaping import SHAPINGS
from jaxes.errors import JaxesError, check_choice
from jaxes.policies import MLP, Policy
from jaxes.rollouts import Evaluator, with_horizon
from jaxes.settings.es import ESSettings


def strategy_names() -> list[str]:
    return ["openai-es"]


def es(
    env: Any,
    policy: Any = None,
    strategy: str = "openai-es",
    *,
    max_steps: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    engine: str = "auto",
    **settings: Any,
) -> ES:
    """An evolution strategy on `env`, as a pure `init(key)` and `step(state)`.

    Args:
        env: from `make_env`, or anything that it accepts.
        policy: a flax module; `MLP()` if left out.
        strategy: the search algorithm's name.
        max_steps: replaces the environment's own time limit.
        optimizer: any optax optimizer, in place of Adam at `learning_rate`.
        engine: "auto", "fused" or "vmap".
        **settings: the fields of `ESSettings`, such as `population`, `episodes` and `sigma`.
            `sigma` may be a schedule, and real numbers may be traced.
    """
    check_choice("strategy", strategy, strategy_names())
    for name in settings:
        check_choice("setting", name, (field.name for field in dataclasses.fields(ESSettings)))
    chosen = ESSettings(**settings)
    custom = [k for k, v in settings.items() if not isinstance(v, numbers.Real | str)]
    if optimizer is None:
        rate = _schedule(chosen.learning_rate, chosen.learning_rate_decay, chosen.decay_iterations)
        optimizer = optax.adam(rate)
    elif {"learning_rate", "learning_rate_decay"} & set(settings):
        raise JaxesError("optimizer brings its own learning rate; pass one or the other")
    else:
        custom.append("optimizer")
    search = OpenAIES(
        chosen.population,
        _schedule(chosen.sigma, chosen.sigma_decay, chosen.decay_iterations),
        optimizer,
        SHAPINGS[chosen.shaping],
        chosen.weight_decay,
    )
    env = with_horizon(env, max_steps)
    fitted = Policy(env, MLP() if policy is None else policy)
    evaluator = Evaluator(env, fitted, engine, chosen.normalize_obs)
    return ES(strategy, chosen, tuple(custom), search, evaluator)


def _schedule(start: Any, left: Any, iterations: int) -> Callable[[jax.Array], Any]:
    """Falls exponentially from `start` to `start * left`, and stays there."""

    def value(generation: jax.Array) -> jax.Array:
        base = start(generation) if callable(start) else start
        return base * left ** jnp.minimum(generation / iterations, 1)

    return value
