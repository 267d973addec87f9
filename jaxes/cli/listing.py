"""Show the environments, algorithms and policies."""

import argparse
import textwrap

from jaxes.cli.parser import Parser


def add_arguments(parser: Parser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> None:
    from jaxes.algorithms.table import algorithm_names
    from jaxes.envs.registry import SEARCHED_FAMILIES, env_names
    from jaxes.policies import NETWORKS

    sections = {
        "environments": [*env_names(SEARCHED_FAMILIES), "envpool:ID, for any id of envpool's"],
        "algorithms (--algo)": algorithm_names(),
        "policies (--policy)": list(NETWORKS),
    }
    for title, names in sections.items():
        print(f"{title}:", textwrap.indent("\n".join(names), "  "), sep="\n")
