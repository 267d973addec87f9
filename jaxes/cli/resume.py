"""Continue a run from its newest checkpoint."""

import argparse

from jaxes.cli.flags import add_flags
from jaxes.cli.parser import Parser
from jaxes.cli.report import print_end, print_start
from jaxes.cli.startup import start_jax
from jaxes.runs.folder import RunFolder
from jaxes.settings.config import Config
from jaxes.settings.run import RESUMABLE, LoopSettings


def add_arguments(parser: Parser) -> None:
    parser.add_run()
    add_flags(parser, LoopSettings, RESUMABLE)


def run(arguments: argparse.Namespace) -> None:
    flags = vars(arguments)
    folder = RunFolder(flags.pop("run"))
    config = Config.from_values(folder.read_config().values() | flags)
    with folder.locked():
        pass  # refuse a folder that is in use now, not after the imports
    start_jax(config.setup.x64)

    from jaxes.runs.objects import build_algorithm
    from jaxes.runs.training import resume

    algo = build_algorithm(config)
    print_start(algo, config, folder)
    results = resume(folder.path, algo, **{name: getattr(config.loop, name) for name in flags})
    results = results if isinstance(results, list) else [results]
    print_end(algo, results)
    if "iterations" in flags and all(r.stopped_by == "target_return" for r in results):
        print("to train beyond the target, add --target-return none")
