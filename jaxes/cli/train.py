"""Train a policy, and print its score."""

import argparse
import contextlib
from pathlib import Path
from typing import Any

from jaxes.algorithms.table import resolve_algorithm
from jaxes.cli.flags import add_flags, field_docs
from jaxes.cli.parser import Parser
from jaxes.cli.processes import add_process_flags, join_processes
from jaxes.cli.report import print_end, print_start
from jaxes.cli.startup import start_jax
from jaxes.cli.workers import add_workers
from jaxes.settings.es import ESSettings
from jaxes.settings.ppo import PPOSettings
from jaxes.settings.run import LoopSettings, Setup
from jaxes.settings.values import convert
from jaxes.storage.config import read_values
from jaxes.storage.folder import RunFolder
from jaxes.training.configure import check_given, with_tuned


def add_arguments(parser: Parser) -> None:
    parser.usage = "jaxes train ENV [flags]\n       jaxes train --config FILE.toml [flags]"
    parser.epilog = "What you leave out has the value tuned for the environment and algorithm."
    setup, loop = field_docs(Setup), field_docs(LoopSettings)
    absent: dict[str, Any] = {"default": argparse.SUPPRESS}
    parser.add_argument("env", metavar="ENV", nargs="?", help=setup.pop("env"), **absent)
    parser.add_argument("--config", metavar="FILE.toml", help="Settings, which flags override.")
    parser.add_argument(
        "--out", metavar="DIR", help="The run's folder; by default, a new one in runs/.", **absent
    )
    add_workers(parser)
    del setup["custom"]
    add_flags(parser.add_argument_group("what to train"), Setup, setup)
    add_flags(parser.add_argument_group("the run"), LoopSettings, loop)
    add_process_flags(parser)

    es, ppo = field_docs(ESSettings), field_docs(PPOSettings)
    es_names, ppo_names = (list(c.__dataclass_fields__) for c in (ESSettings, PPOSettings))
    shared = {
        name: es[name] if es[name] == ppo[name] else f"ES: {es[name]} PPO: {ppo[name]}"
        for name in es_names
        if name in ppo_names
    }
    add_flags(parser.add_argument_group("every algorithm"), ESSettings, shared, shared)
    for title, settings, names in (
        ("evolution strategies", ESSettings, es_names),
        ("ppo", PPOSettings, ppo_names),
    ):
        add_flags(parser.add_argument_group(title), settings, [n for n in names if n not in shared])


def run(arguments: argparse.Namespace) -> None:
    flags = vars(arguments)
    once = join_processes(flags)
    given, out = once(lambda: _checked_values(flags))
    start_jax(given.get("x64", False))

    from jaxes.envs.registry import after_importing, resolve_name
    from jaxes.training.from_config import build_algorithm

    # Only the command line may cause an import, and each process needs its own.
    source = after_importing(flags["env"]) if "env" in flags else given["env"]
    name, strategy = once(lambda: (resolve_name(source), resolve_algorithm(given["algo"])))
    config = with_tuned(given | {"algo": strategy}, name)
    algo = build_algorithm(config)

    from jaxes.training.api import train_seeds

    label = f"{name.split(':')[-1]}-{algo.name}"
    folder = RunFolder(out or once(lambda: str(RunFolder.fresh(label).path)))
    once(lambda: print_start(algo, config, folder))
    try:
        results = train_seeds(
            algo, out=folder.path, init_from=config.setup.init_from, **vars(config.loop)
        )
    finally:
        if not out:
            with contextlib.suppress(OSError):
                folder.path.rmdir()  # it is empty only if the start failed
    once(lambda: print_end(algo, results))


def _checked_values(flags: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    given = _given_values(flags)
    out = convert("out", given.pop("out", None), str | None)
    if out is not None:
        RunFolder(out).check_unused()
    return check_given(given), out


def _given_values(flags: dict[str, Any]) -> dict[str, Any]:
    """The config file's values under the flags'. Tables such as env_args merge key by key."""
    file = flags.pop("config")
    values = {} if file is None else read_values(Path(file).expanduser())
    for name, value in flags.items():
        both = isinstance(value, dict) and isinstance(values.get(name), dict)
        values[name] = values[name] | value if both else value
    return values
