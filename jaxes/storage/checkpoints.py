"""Checkpoints: orbax arrays and a JSON manifest, in a folder that appears whole or not at all."""

import errno
import logging
import os
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import jax
import msgspec
import orbax.checkpoint as ocp

from jaxes.errors import JaxesError
from jaxes.storage import manifests, migrations
from jaxes.storage.arrays import Arrays
from jaxes.storage.folder import sync

_KEPT = 3
_BYTES_AROUND_AN_ARRAY = 4 * 4096  # its folder, its metadata, and rounding up to whole blocks

log = logging.getLogger(__name__)


class Progress(msgspec.Struct):
    """The training loop's counters and best return. `name` is each field's stored name."""

    iteration: int = msgspec.field(default=0, name="iteration")
    env_steps: int = msgspec.field(default=0, name="env_steps")
    seconds: float = msgspec.field(default=0.0, name="seconds")
    # These four leave out the evaluations that are made only because a run stops or is saved.
    best_return: float | None = msgspec.field(default=None, name="best_return")
    # That agent's, if the user has a fitness. It then decides which agent is the best.
    best_fitness: float | None = msgspec.field(default=None, name="best_fitness")
    recent_returns: list[float | None] = msgspec.field(default=[], name="recent_returns")  # two
    evaluated_at: int = msgspec.field(default=0, name="evaluated_at")  # the latest's iteration


class Checkpoint(NamedTuple):
    """One seed's saved run: all that a resume or `jaxes.load` needs."""

    settings: dict[str, Any] | None  # `Config.fixed_values`; format 1 did not record them
    progress: Progress
    state: Arrays  # the algorithm's
    best: Arrays  # the agent that earned `progress.best_return`, if any has
    # `best`, or the agent of `state` if that scores as well. A resume ignores it, so where a run
    # was interrupted leaves no trace on its result.
    agent: Arrays
    agent_return: float | None
    # These are recorded since jaxes 0.4.
    spaces: dict[str, Any] | None = None  # from `spaces_to_json`
    agent_fitness: float | None = None
    last: Arrays = {}  # noqa: RUF012  the agent of `state`

    @property
    def merit(self) -> float:
        return merit(self.agent_return, self.agent_fitness)


def merit(score: float | None, fitness: float | None) -> float:
    """What agents are ranked by: the user's fitness if there is one, and else the return."""
    return next((x for x in (fitness, score) if x is not None), float("-inf"))


def save(root: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint, and drop the oldest. After an OSError, the others are as they were."""
    partial = root / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        parts = {"state": checkpoint.state, "best": checkpoint.best, "agent": checkpoint.agent}
        parts["last"] = checkpoint.last
        _check_room(root, parts)
        _write_arrays(partial / "arrays", parts)
        for marker in partial.glob("arrays/commit_success.txt"):
            marker.write_text("")  # orbax puts the user's path in it, and runs are shared
        manifest = {
            "settings": checkpoint.settings,
            "progress": msgspec.to_builtins(checkpoint.progress),
            "agent_return": checkpoint.agent_return,
            "agent_fitness": checkpoint.agent_fitness,
            "spaces": checkpoint.spaces,
            "arrays": {part: list(arrays) for part, arrays in parts.items()},
        }
        manifests.write(partial, manifest)
        for path in (*partial.rglob("*"), partial):
            sync(path)
        partial.rename(root / f"{checkpoint.progress.iteration:010d}")
        sync(root)
        for old in manifests.newest_first(root)[_KEPT:]:
            # Renamed first, so that a kill never leaves half of one under a checkpoint's name.
            shutil.rmtree(old.rename(partial))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def latest(root: Path, set_aside: bool = False) -> Checkpoint | None:
    """The newest sound checkpoint. With `set_aside`, the damaged ones after it are renamed."""
    damaged = []
    for path in manifests.newest_first(root):
        checkpoint = _read(path)
        if checkpoint is None:
            damaged.append(path)
            continue
        for broken in damaged:
            log.warning("%s is damaged; using the older checkpoint %s", broken, path.name)
            if set_aside:
                shutil.rmtree(broken.with_suffix(".damaged"), ignore_errors=True)
                broken.rename(broken.with_suffix(".damaged"))
        return checkpoint
    if damaged:
        raise JaxesError(
            f"every checkpoint in {root} is damaged; restore it from a copy, "
            "or remove it to train from the start"
        )
    return None


def _check_room(root: Path, parts: dict[str, Arrays]) -> None:
    """Raise if the arrays would not fit on the disk, before orbax prints a traceback for each."""
    sizes = [array.nbytes for arrays in parts.values() for array in arrays.values()]
    disk = shutil.disk_usage(root)  # some network file systems report no size at all
    if disk.total and disk.free < sum(sizes) + _BYTES_AROUND_AN_ARRAY * (len(sizes) + 2):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _write_arrays(path: Path, parts: dict[str, Arrays]) -> None:
    """Store arrays by number, since orbax makes a folder of each name. The manifest names them."""
    lists = {part: list(arrays.values()) for part, arrays in parts.items() if arrays}
    logging.getLogger("absl").addFilter(_silence)
    try:
        _orbax().save(path.resolve(), lists)
    except ValueError as error:  # how tensorstore reports the system's errors
        if code := re.search(r"os_error_code='(\d+)'", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise
    finally:
        logging.getLogger("absl").removeFilter(_silence)


def _silence(record: logging.LogRecord) -> bool:
    """Drop orbax's log: the traceback of an error that it also raises, and a note on OCDBT."""
    return False


def _read(path: Path) -> Checkpoint | None:
    if (manifest := manifests.read(path)) is None:
        return None
    lists, names = _orbax().restore((path / "arrays").resolve()), manifest["arrays"]
    parts = {part: dict(zip(names[part], lists.get(part, ()), strict=True)) for part in names}
    migrations.upgrade_checkpoint(manifest, parts)
    progress = msgspec.convert(manifest["progress"], Progress)
    state, best, agent = parts["state"], parts["best"], parts["agent"]
    first = (manifest["settings"], progress, state, best, agent, manifest["agent_return"])
    later = (manifest.get("spaces"), manifest.get("agent_fitness"), parts.get("last", {}))
    return Checkpoint(*first, *later)


def _orbax() -> ocp.Checkpointer:
    me = jax.process_index()  # by default orbax would wait for every process of a cluster
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    # With OCDBT, a path that holds [ or * is read as a pattern, and what is saved cannot be read.
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
