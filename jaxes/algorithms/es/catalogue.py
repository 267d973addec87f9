"""The strategies by name."""

from typing import Any

from evosax import algorithms
from evosax.algorithms.base import EvolutionaryAlgorithm

from jaxes.errors import JaxesError, unknown_name

OPENAI_ES = "openai-es"

_UNROLLS = "it learns from truncated unrolls of one long problem, not from whole episodes"
_SEVERAL = "it keeps several populations, and so has no one policy"
_REFUSED = {
    algorithms.NoiseReuseES: f"{_UNROLLS}; use openai-es",
    algorithms.PersistentES: f"{_UNROLLS}; use openai-es",
    algorithms.SV_CMA_ES: f"{_SEVERAL}; use cma-es",
    algorithms.SV_Open_ES: f"{_SEVERAL}; use openai-es",
}


def _name(algorithm: type) -> str:
    """evosax's module names are its algorithms' names in lower case: sep_cma_es, simple_ga."""
    return algorithm.__module__.rpartition(".")[2].replace("_", "-")


def _letters(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


_CLASSES = {_name(algorithm): algorithm for algorithm in algorithms.algorithms.values()}
_SPELLINGS = {_letters(name): name for name in (OPENAI_ES, *_CLASSES)} | {
    _letters(alias): _name(algorithm) for alias, algorithm in algorithms.algorithms.items()
}


def strategy_names() -> list[str]:
    """Every strategy that can train a policy."""
    return [OPENAI_ES, *sorted(name for name, cls in _CLASSES.items() if cls not in _REFUSED)]


def resolve_strategy(strategy: Any) -> str:
    """The name that runs record, from any of evosax's spellings or from a class."""
    return find_strategy(strategy)[0]


def find_strategy(strategy: Any) -> tuple[str, type | None]:
    """A strategy's name and its evosax class; OpenAI-ES has none."""
    if isinstance(strategy, str):
        if _letters(strategy) not in _SPELLINGS:
            raise unknown_name("strategy", strategy, strategy_names())
        name = _SPELLINGS[_letters(strategy)]
        algorithm = _CLASSES.get(name)
    elif isinstance(strategy, type) and issubclass(strategy, EvolutionaryAlgorithm):
        algorithm = strategy
        name = _name(strategy) if strategy in _CLASSES.values() else strategy.__name__
    else:
        raise JaxesError(
            "strategy must be a name such as 'cma-es' or an evosax class (not an instance), "
            f"not a {type(strategy).__name__}"
        )
    for refused, reason in _REFUSED.items():
        if algorithm is not None and issubclass(algorithm, refused):
            raise JaxesError(f"{name} cannot train a policy: {reason}")
    return name, algorithm
