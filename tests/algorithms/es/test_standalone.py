"""`jaxes.search`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from tests.algorithms.es.probes import KEY, assert_trees_close, generation, search_of

START, TOP = {"a": jnp.zeros(2, int), "b": 0.0}, {"a": np.array([1.0, -2.0]), "b": 0.5}


@pytest.mark.parametrize(
    ("name", "settings"),
    [("cma-es", {}), ("openai-es", {"learning_rate": 0.1, "sigma": 0.1}), ("pso", {"sigma": 2})],
)
def test_it_climbs_a_pytree_to_the_top_past_members_that_fail(name, settings):
    search = jaxes.search(name, START, population=16, **settings)
    state = search.init(KEY)
    for number, key in enumerate(jax.random.split(KEY, 150)):
        members, state = search.ask(key, state)
        members = jax.device_get(members)
        fitness = -((members["a"] - TOP["a"]) ** 2).sum(1) - (members["b"] - TOP["b"]) ** 2
        fitness[: 16 if number == 3 else number < 9] = np.inf
        state = search.tell(key, state, members, fitness)
    assert_trees_close(search.solution(state), TOP, atol=0.05)


def test_it_takes_the_steps_that_es_does():
    settings, start = {"population": 8, "sigma": 0.3, "learning_rate": 0.1}, jnp.arange(3.0)
    inside = search_of("openai-es", 3, **settings)
    alone, keys = jaxes.search("openai-es", start, **settings), jax.random.split(KEY)

    @jax.jit
    def both():
        expected, _ = generation(inside, jnp.prod, KEY, inside.init(KEY, start))
        members, state = alone.ask(keys[0], alone.init(KEY))
        return alone.tell(keys[1], state, members, members.prod(axis=1)), expected

    assert_trees_close(*both(), rtol=1e-4)


def test_mistakes():
    for start, settings, message in (
        ([], {}, "no numbers"),
        ("abc", {}, "start must be an array"),
        ([0.0, np.nan], {}, "not finite"),
        ([0.0], {"episodes": 2}, "unknown setting of a search"),
        ([0.0], {"population": 3}, "even population"),
        ([0.0], {"strategy_args": {"a": 1}}, "would ignore"),
    ):
        with pytest.raises(jaxes.JaxesError, match=message):
            jaxes.search("openai-es", start, **settings)
    search = jaxes.search("openai-es", [0, 0], population=4)
    members, state = search.ask(KEY, search.init(KEY))
    with pytest.raises(jaxes.JaxesError, match=r"shape \(4,\), not \(4, 1\)"):
        search.tell(KEY, state, members, np.zeros((4, 1)))
    with pytest.raises(jaxes.JaxesError, match="all of ask's members"):
        search.tell(KEY, state, members[:2], np.zeros(4))
