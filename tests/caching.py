"""A fixture for tests that compile the same programs again and again."""

import logging
from pathlib import Path

import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache


@pytest.fixture(scope="module", autouse=True)
def compilation_cached(private_cache):
    """It also undoes what the command sets for its whole process."""
    changes = {
        "jax_compilation_cache_dir": str(Path(private_cache, "in-process")),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: getattr(jax.config, name) for name in changes}
    _configure(changes)
    yield
    _configure(before)
    logger = logging.getLogger("jaxes")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


def _configure(values):
    for name, value in values.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()
