"""The table of algorithms. It names their code without importing it, so `--help` needs no JAX."""

import difflib
import pkgutil
from typing import Any, NamedTuple

from jaxes.algorithms.protocol import Algorithm
from jaxes.errors import unknown_name
from jaxes.settings.algorithm import AlgorithmSettings
from jaxes.settings.es import ESSettings
from jaxes.settings.ppo import PPOSettings
from jaxes.settings.run import Setup


class Entry(NamedTuple):
    """An algorithm, or a family of them, as the command and stored runs find it."""

    title: str  # for help and messages
    settings: type[AlgorithmSettings]
    builder: str  # "module:function", called as function(env, policy, engine=, **settings)
    tuned: str | None = None  # its file in settings/tuned/; the builder then takes `tuned=`
    # For a family, the module with its `strategy_names` and `resolve_strategy`. The builder
    # then also gets `strategy=`.
    catalogue: str | None = None


ALGORITHMS = {
    "openai-es": Entry(
        "the evolution strategies",
        ESSettings,
        "jaxes.algorithms.es:es",
        "es.toml",
        catalogue="jaxes.algorithms.es.catalogue",
    ),
    "ppo": Entry("ppo", PPOSettings, "jaxes.algorithms.ppo:ppo", "ppo.toml"),
}


def entry_of(name: str) -> Entry:
    """The entry for `name`. A name with none of its own is in the default algorithm's family."""
    return ALGORITHMS.get(name, ALGORITHMS[Setup.algo])


def build(name: str, env: Any, policy: Any, **settings: Any) -> Algorithm:
    """The algorithm with just these settings. A stored run must not pick up newly tuned ones."""
    entry = entry_of(name)
    settings |= {"strategy": name} if entry.catalogue else {}
    settings |= {"tuned": False} if entry.tuned else {}
    return pkgutil.resolve_name(entry.builder)(env, policy, **settings)


def algorithm_names() -> list[str]:
    """Every name that `--algo` takes. This imports JAX."""
    return [
        name
        for key, entry in ALGORITHMS.items()
        for name in (_catalogue(entry).strategy_names() if entry.catalogue else [key])
    ]


def resolve_algorithm(name: str) -> str:
    """`name` as `algorithm_names` spells it. This may import JAX."""
    if name.lower() in ALGORITHMS:
        return name.lower()
    nearest = difflib.get_close_matches(name.lower(), algorithm_names(), n=1)
    if nearest and not entry_of(nearest[0]).catalogue:
        raise unknown_name("algorithm", name, nearest)
    return _catalogue(entry_of(name)).resolve_strategy(name)


def _catalogue(entry: Entry) -> Any:
    return pkgutil.resolve_name(str(entry.catalogue))
