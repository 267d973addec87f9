"""`jaxes resume`."""

from dataclasses import dataclass, replace
from typing import Any

from jaxes.cli import sweep
from jaxes.cli.processes import ClusterArguments
from jaxes.cli.report import print_end, print_start
from jaxes.cli.stored import ObjectiveArguments, RunArguments
from jaxes.settings.run import LENGTHS, RESUMABLE, LoopSettings, with_one_length
from jaxes.settings.sources import as_entries
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder

SETTINGS = {"run": (LoopSettings, RESUMABLE)}


@dataclass(frozen=True)
class Arguments(ClusterArguments, ObjectiveArguments, RunArguments):
    """Continue a run from its newest checkpoint, or a sweep."""


def run(arguments: Arguments, **flags: Any) -> None:
    once = arguments.join()
    if once((folder := RunFolder(arguments.run)).sweep_file.is_file):
        same = {name: getattr(arguments, name) for name in ("env", "measure", "fitness", "workers")}
        whole = sweep.Arguments(config=str(folder.sweep_file), out=arguments.run, **same)
        flags |= {} if arguments.policy is None else {"policy": arguments.policy}
        return sweep.run_joined(whole, flags, once)
    stored = once(lambda: _stored_values(folder))
    config = Config.from_values(stored | with_one_length(flags))
    config.setup.check_buildable(arguments.typed())
    own = arguments.start(config)
    config = replace(config, setup=replace(config.setup, sources=as_entries(own)))

    from jaxes.training.api import continue_run
    from jaxes.training.from_config import build_algorithm

    folder = RunFolder(arguments.run, config)
    algo = build_algorithm(arguments.with_workers(config), stored=True, own=own)
    once(lambda: print_start(algo, folder))
    results = continue_run(folder, algo)
    once(lambda: print_end(algo, results))
    if flags.keys() & LENGTHS and all(r.stopped_by == "target_return" for r in results):
        once(lambda: print("to train beyond the target, add --target-return none"))


def _stored_values(folder: RunFolder) -> dict[str, Any]:
    values = folder.config.values()
    with folder.locked():  # refuse a folder that is in use now, not after the imports
        return values
