"""Refuse, from shapes alone, a search that cannot fit in memory."""

from typing import Any

import jax

from jaxes.algorithms.es.strategy import Strategy
from jaxes.envs.protocol import BaseEnv
from jaxes.policies import Policy
from jaxes.rollouts import Tally, make_evaluator, memory
from jaxes.settings.es import ESSettings

_COPIES_OF_THE_STATE = 3  # before a step, after it, and on its way to a checkpoint
_BYTES_OF_BOOKKEEPING = 32  # an episode's return, length, rank and so on


def check_episodes_fit(
    env: BaseEnv, player: Policy, tallies: dict[str, Tally], settings: ESSettings
) -> None:
    """Raise unless one chunk of members fits in memory, beside the results of all episodes."""
    weights = memory.tree_bytes(player.param_shapes)
    memory.check_fits(
        f"a policy of {player.size:,} weights", 12 * weights, "use fewer or narrower layers"
    )

    if settings.mutation == "sm-g-abs":
        jacobian = settings.references * player.outputs * weights
        memory.check_fits("sm-g-abs's Jacobian", 3 * jacobian, "lower references, or use sm-g-so")

    evaluator = make_evaluator(env, player, "vmap", False, tallies)
    left = _BYTES_OF_BOOKKEEPING + memory.tree_bytes(evaluator.player.shapes().so_far.tallies)
    playing = evaluator.member_bytes(settings.episodes)
    at_once = min(settings.chunk, settings.population) or 1
    memory.check_fits(
        f"a population of {settings.population:,} with {settings.episodes:,} episodes each",
        settings.population * settings.episodes * left + at_once * playing,
        "lower one of them" + (", or chunk" if settings.chunk else ""),
    )


def check_search_fits(name: str, search: Strategy, size: int, population: int) -> None:
    key = jax.random.key(0)

    def generation(state: Any, fitness: jax.Array) -> Any:
        members, state = search.ask(key, state)
        return search.tell(key, state, members, fitness)

    state = jax.eval_shape(search.init, key, jax.ShapeDtypeStruct((size,), "float32"))
    fitness = jax.ShapeDtypeStruct((population,), "float32")
    largest = max(memory.temporary_bytes(generation, state, fitness))
    has_matrix = any(x.shape == (size, size) for x in jax.tree.leaves(state))
    memory.check_fits(
        f"{name} on {size:,} weights, with a population of {population:,},",
        _COPIES_OF_THE_STATE * memory.tree_bytes(state) + 2 * largest,
        "its matrix is too large: use sep-cma-es or lm-ma-es, or a smaller policy"
        if has_matrix and size >= population
        else "use a smaller population or policy, or openai-es",
    )
