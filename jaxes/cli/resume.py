"""Continue a run from its newest checkpoint."""

import argparse
from typing import Any

from jaxes.cli.flags import add_flags
from jaxes.cli.parser import Parser
from jaxes.cli.processes import add_process_flags, join_processes
from jaxes.cli.report import print_end, print_start
from jaxes.cli.startup import start_jax
from jaxes.cli.workers import add_workers
from jaxes.settings.run import RESUMABLE, LoopSettings
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    parser.add_run()
    add_workers(parser)
    add_flags(parser, LoopSettings, RESUMABLE)
    add_process_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    flags = vars(arguments)
    folder = RunFolder(flags.pop("run"))
    once = join_processes(flags)
    config = Config.from_values(once(lambda: _stored_values(folder)) | flags)
    start_jax(config.setup.x64)

    from jaxes.training.api import resume
    from jaxes.training.from_config import build_algorithm

    algo = build_algorithm(config)
    once(lambda: print_start(algo, config, folder))
    results = resume(folder.path, algo, **{name: getattr(config.loop, name) for name in flags})
    results = results if isinstance(results, list) else [results]
    once(lambda: print_end(algo, results))
    if "iterations" in flags and all(r.stopped_by == "target_return" for r in results):
        once(lambda: print("to train beyond the target, add --target-return none"))


def _stored_values(folder: RunFolder) -> dict[str, Any]:
    values = folder.read_config().values()
    with folder.locked():  # refuse a folder that is in use now, not after the imports
        return values
