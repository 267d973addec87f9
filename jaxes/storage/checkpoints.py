"""Checkpoints: orbax arrays and a JSON manifest, in a folder that appears whole or not at all."""

import dataclasses
import errno
import hashlib
import json
import logging
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import orbax.checkpoint as ocp

from jaxes.errors import JaxesError
from jaxes.storage.arrays import Arrays
from jaxes.storage.folder import sync

FORMAT = 1
_KEPT = 3
_BYTES_AROUND_AN_ARRAY = 4 * 4096  # its folder, its metadata, and rounding up to whole blocks
_PARTS = ("state", "best", "agent")
_MANIFEST = "manifest.json"
# What file browsers and archivers leave in the folders that they touch.
_LITTER = re.compile(r"/(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)$")

log = logging.getLogger(__name__)


@dataclass
class Progress:
    """What the loop itself must remember."""

    iteration: int = 0
    env_steps: int = 0
    seconds: float = 0.0
    restarts: int = 0
    best_return: float | None = None  # over the evaluations on the schedule
    recent_returns: list[float | None] = dataclasses.field(default_factory=list)  # the last two


class Checkpoint(NamedTuple):
    progress: Progress
    state: Arrays  # the algorithm's
    best: Arrays  # the agent that earned `progress.best_return`, if any has
    # `best`, or the agent of `state` if that scores as well. A resume ignores it, so where a run
    # was interrupted leaves no trace on its result.
    agent: Arrays
    agent_return: float | None


def save(root: Path, checkpoint: Checkpoint) -> None:
    """Raises OSError if it cannot; the older checkpoints are then as they were."""
    partial = root / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        parts = {part: getattr(checkpoint, part) for part in _PARTS}
        _check_room(root, parts)
        _write_arrays(partial / "arrays", parts)
        for marker in partial.glob("arrays/commit_success.txt"):
            marker.write_text("")  # orbax puts the user's path in it, and runs are shared
        manifest = {
            "format": FORMAT,
            "progress": dataclasses.asdict(checkpoint.progress),
            "agent_return": checkpoint.agent_return,
            "arrays": {part: list(arrays) for part, arrays in parts.items()},
        }
        manifest["sha256"] = _digest(partial, manifest)
        (partial / _MANIFEST).write_text(json.dumps(manifest, indent=2))
        for path in (*partial.rglob("*"), partial):
            sync(path)
        partial.rename(root / f"{checkpoint.progress.iteration:010d}")
        sync(root)
        for old in _newest_first(root)[_KEPT:]:
            # Renamed first, so that a kill never leaves half of one under a checkpoint's name.
            shutil.rmtree(old.rename(partial))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def latest(root: Path, set_aside: bool = False) -> Checkpoint | None:
    """The newest one that is sound. With `set_aside`, the damaged ones after it are renamed."""
    damaged = []
    for path in _newest_first(root):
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
    """If the disk fills in mid-save, orbax's unfinished writes each print a traceback."""
    sizes = [array.nbytes for arrays in parts.values() for array in arrays.values()]
    disk = shutil.disk_usage(root)  # some network file systems report no size at all
    if disk.total and disk.free < sum(sizes) + _BYTES_AROUND_AN_ARRAY * (len(sizes) + 2):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _write_arrays(path: Path, parts: dict[str, Arrays]) -> None:
    """By number, since orbax makes a folder of each name. The manifest has the names."""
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
    """orbax logs the traceback of an error that it also raises, and warns that OCDBT is off."""
    return False


def _read(path: Path) -> Checkpoint | None:
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        version, stored = manifest["format"], manifest.pop("sha256", None)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None
    if isinstance(version, int) and version > FORMAT:
        raise JaxesError(
            f"{path} has checkpoint format {version} and this jaxes reads format "
            f"{FORMAT}; install the version of jaxes that wrote it"
        )
    if stored != _digest(path, manifest):
        return None
    lists, names = _orbax().restore((path / "arrays").resolve()), manifest["arrays"]
    state, best, agent = (dict(zip(names[p], lists.get(p, ()), strict=True)) for p in _PARTS)
    progress = Progress(**manifest["progress"])
    return Checkpoint(progress, state, best, agent, manifest["agent_return"])


def _digest(path: Path, manifest: dict) -> str:
    """Of the manifest and the arrays' files. orbax itself would not notice a changed bit."""
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())
    for name in sorted(p.relative_to(path).as_posix() for p in path.glob("arrays/**/*")):
        if (path / name).is_file() and not _LITTER.search(name):
            with (path / name).open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _newest_first(root: Path) -> list[Path]:
    return sorted(root.glob("[0-9]" * 10), reverse=True)


def _orbax() -> ocp.Checkpointer:
    me = jax.process_index()  # by default orbax would wait for every process of a cluster
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    # With OCDBT, a path that holds [ or * is read as a pattern, and what is saved cannot be read.
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
