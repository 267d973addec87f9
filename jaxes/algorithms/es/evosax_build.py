"""Configure an evosax algorithm from jaxes's settings."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from evosax import algorithms
from evosax.algorithms.population_based.base import PopulationBasedAlgorithm
from evosax.core import fitness_shaping

from jaxes.algorithms.es.evosax_repairs import REPAIRED, weights_by_rank
from jaxes.algorithms.es.evosax_search import EvosaxSearch, MutatedGA
from jaxes.algorithms.es.shaping import SHAPINGS
from jaxes.algorithms.es.strategy import Schedule
from jaxes.envs.arguments import check_arguments, keyword_defaults, takes_any
from jaxes.errors import JaxesError
from jaxes.settings.es import ESSettings

# Their "optimizer" is a step of length 1 to a mean that they have already chosen.
_OWN_STEP = (algorithms.DiscoveredES, algorithms.SimpleES, algorithms.xNES)
# Their std is the length of a whole step, where sigma is the noise on each weight.
_STD_IS_A_LENGTH = (algorithms.ASEBO, algorithms.GuidedES)
_LEAST_RADIUS = 1 / 200  # of the widest, as in evosax
# params_path would unpickle a file that a config names.
_NOT_PASSED_ON = ("population_size", "solution", "metrics_fn", "params_path")


def settings_used(algorithm: type) -> set[str]:
    """Which of the settings that only some strategies have this one would act on."""
    accepted, used = _constructor(algorithm), {"strategy_args"}
    if "std_schedule" in accepted:
        used |= {"sigma schedule", "sigma_decay", "decay_iterations"}
    if "optimizer" in accepted:
        used.add("optimizer")
    if "optimizer" in accepted and not issubclass(algorithm, _OWN_STEP):
        used |= {"learning_rate", "learning_rate_decay", "decay_iterations", "weight_decay"}
    if accepted.get("fitness_shaping_fn") is fitness_shaping.centered_rank_fitness_shaping_fn:
        used.add("shaping")
    if issubclass(algorithm, algorithms.SimpleGA):
        used.add("mutation")
    return used


def build_evosax(
    name: str,
    algorithm: type,
    size: int,
    settings: ESSettings,
    sigma: Schedule,
    optimizer: optax.GradientTransformation | None,
) -> EvosaxSearch:
    """A search over `size` weights. With no `optimizer`, the algorithm keeps its own."""

    def attempt(population: int) -> EvosaxSearch:
        # Outside any trace of the user's, because evosax computes sizes with jax.numpy.
        with jax.ensure_compile_time_eval():
            search = _build(name, algorithm, size, population, settings, sigma, optimizer)
        state = jax.eval_shape(search.init, jax.random.key(0), jnp.zeros(size))
        members = jax.eval_shape(lambda s: search.ask(jax.random.key(0), s)[0].drawn, state)
        if len(members) != population:
            raise ValueError(f"it draws {len(members)} members")
        return search

    def works(population: int) -> bool:
        return not isinstance(_outcome(attempt, population), Exception)

    population = settings.population
    outcome = _outcome(attempt, population)
    if not isinstance(outcome, Exception):
        return outcome
    reason = str(outcome).strip().partition("\n")[0].rstrip(".")
    sizes = [str(n) for n in (population - 1, population + 1, population + 2) if n > 1 and works(n)]
    fix = f"use {' or '.join(sizes[:2])}" if sizes else "check its strategy_args"
    raise JaxesError(
        f"{name} fails with a population of {population} ({reason}); {fix}"
    ) from outcome


def _outcome(attempt: Callable[[int], EvosaxSearch], population: int) -> EvosaxSearch | Exception:
    try:
        return attempt(population)
    except JaxesError:
        raise
    except (AssertionError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        return error


def _build(
    name: str,
    algorithm: type,
    size: int,
    population: int,
    settings: ESSettings,
    sigma: Schedule,
    optimizer: optax.GradientTransformation | None,
) -> EvosaxSearch:
    algorithm = REPAIRED.get(algorithm, algorithm)
    accepted, given = _constructor(algorithm), settings.strategy_args
    safe = settings.mutation != "plain"
    unit = 0 if safe else math.sqrt(size) if issubclass(algorithm, _STD_IS_A_LENGTH) else 1
    first = sigma(jnp.int32(0))
    # Gradientless descent tries a ladder of radii, whose root mean square is to be sigma.
    ladder = _LEAST_RADIUS + (1 - _LEAST_RADIUS) * 2 ** (-np.arange(population) / 5)
    widest = first / float(np.sqrt(np.mean(ladder**2)))

    # What sigma means to each algorithm, under the names that its constructor or params use.
    values = {
        "std_schedule": lambda generation: unit * sigma(generation),
        "std_init": first,
        "scale_factor": first,
        "radius_max": widest,
        "radius_min": widest * _LEAST_RADIUS,
        "sampling_fn": lambda key: first * jax.random.normal(key, (size,)),
    }
    if optimizer is not None:
        values["optimizer"] = optimizer
    shaping = accepted.get("fitness_shaping_fn")
    if shaping is fitness_shaping.weights_fitness_shaping_fn:
        values["fitness_shaping_fn"] = weights_by_rank
    elif shaping is fitness_shaping.centered_rank_fitness_shaping_fn:
        values["fitness_shaping_fn"] = lambda _, cost, *__: -SHAPINGS[settings.shaping](-cost)
    values |= given

    check_arguments(name, {key: given[key] for key in given if key in accepted}, accepted)
    arguments = {key: value for key, value in values.items() if key in accepted}
    built = algorithm(population_size=population, solution=jnp.zeros(size), **arguments)
    fields = {field.name for field in dataclasses.fields(built.default_params)} - set(accepted)
    known = accepted | {key: getattr(built.default_params, key) for key in fields}
    check_arguments(name, given, known | {"elite_ratio": built.elite_ratio})
    if "elite_ratio" in given:  # evosax sets it on the instance, before the params that follow it
        built.elite_ratio = given["elite_ratio"]
        if not 0 < built.elite_ratio <= 1:
            raise JaxesError(f"elite_ratio must be above 0 and at most 1, not {built.elite_ratio}")
    params = built.default_params.replace(**{k: jnp.asarray(values[k]) for k in fields & {*values}})

    takes_sigma = {*accepted, *fields} & (values.keys() - {"optimizer", "fitness_shaping_fn"})
    if not takes_sigma and not isinstance(built, PopulationBasedAlgorithm):
        raise JaxesError(f"{name} cannot be given sigma; it needs std_schedule or params.std_init")
    return MutatedGA(built, params, 0, sigma) if safe else EvosaxSearch(built, params, first)


def _constructor(algorithm: type) -> dict[str, Any]:
    """A class's keywords and their defaults, with those that it hands up through **kwargs."""
    accepted: dict[str, Any] = {}
    for ancestor in algorithm.__mro__:
        accepted = keyword_defaults(ancestor) | accepted
        if not takes_any(ancestor):
            break
    return {key: value for key, value in accepted.items() if key not in _NOT_PASSED_ON}
