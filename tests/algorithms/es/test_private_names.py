"""The private names of evosax that the repairs override. A renamed one would undo a repair."""

import inspect

import pytest

from jaxes.algorithms.es.evosax_repairs import REPAIRED

HOOKS = {
    "_init": ["self", "key", "params"],
    "_ask": ["self", "key", "state", "params"],
    "_tell": ["self", "key", "population", "fitness", "state", "params"],
}


@pytest.mark.parametrize("stock", REPAIRED, ids=lambda stock: stock.__name__)
def test_evosax_still_has_the_hooks_that_are_overridden(stock):
    fix = "evosax has moved {}; update evosax_repairs.py and cma.py"
    assert isinstance(getattr(stock, "_default_params", None), property), fix.format("its params")
    for name, parameters in HOOKS.items():
        assert hasattr(stock, name), fix.format(name)
        assert [*inspect.signature(getattr(stock, name)).parameters] == parameters, fix.format(name)
