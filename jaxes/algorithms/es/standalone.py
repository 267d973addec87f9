"""`jaxes.search`: a strategy alone, for any function of a vector or a pytree."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from jaxes.algorithms.es.assembly import make_strategy, refuse_unused
from jaxes.algorithms.es.catalogue import find_strategy
from jaxes.algorithms.es.openai_es import OpenAIES
from jaxes.algorithms.es.strategy import Population, Strategy
from jaxes.envs.steady import cast_like
from jaxes.errors import JaxesError, check_names
from jaxes.rollouts import typed_key
from jaxes.settings.es import ESSettings
from jaxes.settings.tuning import tuned_values
from jaxes.trees import choose

# The fields of `ESSettings` that concern no policy and no episode.
_SEARCH_SETTINGS = ["population", "sigma", "sigma_decay", "learning_rate", "learning_rate_decay"]
_SEARCH_SETTINGS += ["decay_iterations", "weight_decay", "shaping", "strategy_args"]


@dataclass(frozen=True, eq=False)
class Search:
    """Pure functions of a state, which is a pytree of arrays. Higher fitness is better."""

    name: str
    population: int
    _strategy: Strategy
    _start: jax.Array  # [weight]
    _unravel: Callable[[jax.Array], Any]

    def init(self, key: jax.Array) -> Any:
        return self._init(typed_key(key))

    def ask(self, key: jax.Array, state: Any) -> tuple[Any, Any]:
        """The members, each shaped as `start` after an axis [member], and the state for `tell`."""
        return self._ask(typed_key(key), state)

    def tell(self, key: jax.Array, state: Any, members: Any, fitness: Any) -> Any:
        """Learn from the last `ask`'s members and their `fitness` [member].

        A fitness that is not finite ranks last. If all are such, the search stays where it was.
        """
        if np.shape(fitness) != (self.population,):
            raise JaxesError(
                f"fitness must have one number for each member, the shape {(self.population,)}, "
                f"not {np.shape(fitness)}"
            )
        return self._tell(typed_key(key), state, members, jnp.asarray(fitness, float))

    def solution(self, state: Any) -> Any:
        """The mean of the search, or its best member if it keeps a population."""
        return self._unravel(self._strategy.solution(state))

    # Each is compiled for this object alone, so that a plain Python loop is quick.

    @functools.cached_property
    def _init(self) -> Callable[..., Any]:
        def init(key: jax.Array) -> Any:
            state = self._strategy.init(key, self._start)
            return cast_like(state, jax.eval_shape(lambda: state))  # weak types would retrace

        return jax.jit(init)

    @functools.cached_property
    def _ask(self) -> Callable[..., Any]:
        def ask(key: jax.Array, state: Any) -> tuple[Any, Any]:
            population, state = self._strategy.ask(key, state)
            rows = population.weights(slice(None))
            return jax.vmap(self._unravel)(rows), state

        return jax.jit(ask)

    @functools.cached_property
    def _tell(self) -> Callable[..., Any]:
        def tell(key: jax.Array, state: Any, members: Any, fitness: jax.Array) -> Any:
            fitness = jnp.where(jnp.isfinite(fitness), fitness, jnp.nan)
            told = self._strategy.tell(key, state, self._as_population(members), fitness)
            return cast_like(choose(jnp.isnan(fitness).all(), state, told), state)

        return jax.jit(tell)

    def _as_population(self, members: Any) -> Population:
        one = jax.eval_shape(self._unravel, self._start)
        if jax.tree.map(jnp.shape, members) != jax.tree.map(
            lambda x: (self.population, *x.shape), one
        ):
            raise JaxesError("tell takes (key, state, members, fitness), with all of ask's members")
        rows = jax.vmap(lambda member: ravel_pytree(member)[0])(members)
        if isinstance(self._strategy, OpenAIES):  # it learns from each mirrored pair's step
            return Population(rows.__getitem__, ((rows[::2] - rows[1::2]) / 2).__getitem__)
        return Population(rows.__getitem__, rows)


def search(
    strategy: str | type,
    start: Any,
    *,
    optimizer: optax.GradientTransformation | None = None,
    **settings: Any,
) -> Search:
    """Any strategy of `jaxes.es` with `init`, `ask` and `tell`, and no environment.

    Args:
        strategy: a name such as "cma-es", or an evosax algorithm class.
        start: the first mean: an array, a list of numbers, or a pytree of arrays.
        optimizer: any optax optimizer, in place of Adam at `learning_rate`.
        **settings: as for `jaxes.es`: `population`, `sigma`, `learning_rate`, their decays,
            `weight_decay`, `shaping` and `strategy_args`.
    """
    name, algorithm = find_strategy(strategy)
    check_names("setting of a search", settings, _SEARCH_SETTINGS)
    given = {key: value for key, value in settings.items() if value is not None}
    chosen = ESSettings(**tuned_values("es.toml", {"algo": name}) | given)
    refuse_unused(name, algorithm, chosen, optimizer)
    flat, unravel = _flattened(start)
    made = make_strategy(name, algorithm, flat.size, chosen, optimizer)
    return Search(name, chosen.population, made, flat, unravel)


def _flattened(start: Any) -> tuple[jax.Array, Callable[[jax.Array], Any]]:
    if isinstance(start, list) and all(isinstance(x, int | float) for x in start):
        start = np.array(start)
    try:
        # As floats, or every member would be rounded back to integers.
        flat, unravel = ravel_pytree(jax.tree.map(lambda x: jnp.asarray(x).astype(float), start))
    except TypeError as error:
        raise JaxesError(f"start must be an array, or a pytree of arrays: {error}") from None
    if not flat.size:
        raise JaxesError("start holds no numbers, so there is nothing to search")
    if not isinstance(flat, jax.core.Tracer) and not np.isfinite(np.asarray(flat)).all():
        raise JaxesError("start holds a number that is not finite")
    return flat, unravel
