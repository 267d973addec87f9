"""`jaxes list`."""

import textwrap
from dataclasses import dataclass


@dataclass(frozen=True)
class Arguments:
    """Show the environments, algorithms and policies."""


def run(arguments: Arguments) -> None:
    from jaxes.algorithms.table import algorithm_names
    from jaxes.envs.registry import FAMILIES, SEARCHED_FAMILIES, env_names
    from jaxes.policies import NETWORKS

    unlisted = [
        f"{name}:ID, for any id of {name}'s" for name in FAMILIES if name not in SEARCHED_FAMILIES
    ]
    sections = {
        "environments": [*env_names(SEARCHED_FAMILIES), *unlisted],
        "algorithms (--algo)": algorithm_names(),
        "policies (--policy)": list(NETWORKS),
    }
    for title, names in sections.items():
        print(f"{title}:", textwrap.indent("\n".join(names), "  "), sep="\n")
