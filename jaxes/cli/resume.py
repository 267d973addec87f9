"""`jaxes resume`."""

from dataclasses import dataclass
from typing import Any

from jaxes.cli.processes import ClusterArguments
from jaxes.cli.report import print_end, print_start
from jaxes.cli.stored import RunArguments
from jaxes.settings.run import RESUMABLE, LoopSettings
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder

SETTINGS = {"run": (LoopSettings, RESUMABLE)}


@dataclass(frozen=True)
class Arguments(ClusterArguments, RunArguments):
    """Continue a run from its newest checkpoint."""


def run(arguments: Arguments, **flags: Any) -> None:
    folder, once = arguments.folder, arguments.join()
    config = Config.from_values(once(lambda: _stored_values(folder)) | flags)
    arguments.start(config)

    from jaxes.training.api import resume
    from jaxes.training.from_config import build_algorithm

    algo = build_algorithm(arguments.with_workers(config))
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
