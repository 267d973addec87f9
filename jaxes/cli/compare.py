"""`jaxes compare`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import msgspec

from jaxes.cli.processes import WorkerArguments
from jaxes.cli.startup import start_jax
from jaxes.errors import check_count
from jaxes.outputs.groups import group_runs


@dataclass(frozen=True)
class Arguments(WorkerArguments):
    """Score several runs, in a table labelled by the settings that differ."""

    runs: Annotated[tuple[str, ...], "DIR ..."]
    """The runs' folders, or a sweep's. Those that differ only in their seed make one row."""
    _: KW_ONLY
    episodes: int = 128
    """How many episodes each agent plays."""
    seed: int = 0
    """Picks the episodes."""
    json: bool = False
    """Print JSON, with every seed's score."""
    env: Annotated[str | None, "ENV"] = None
    """Your FILE.py:NAME or gym:module:Id-v0 again. A run's folder never causes an import."""
    policy: Annotated[str | None, "FILE.py:NAME"] = None
    """Your own policy again."""


def run(arguments: Arguments) -> None:
    check_count("episodes", arguments.episodes, least=2)
    check_count("seed", arguments.seed, least=0)
    start_jax(all(group.settings["x64"] for group in group_runs(arguments.runs)))

    from jaxes.envs.registry import after_importing
    from jaxes.outputs.comparison import compare

    options = vars(arguments) | {"env": after_importing(arguments.env)}
    as_json = options.pop("json")
    table = compare(**options)
    # msgspec writes a number that is not finite as null.
    print(msgspec.json.encode([row._asdict() for row in table]).decode() if as_json else table)
