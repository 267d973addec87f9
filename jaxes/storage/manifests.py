"""A checkpoint's manifest: the JSON file that describes its arrays. Reading one needs no JAX."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from jaxes.errors import JaxesError

FORMAT = 2
_FILE = "manifest.json"
# What file browsers and archivers leave in the folders that they touch.
_LITTER = re.compile(r"/(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)$")


def newest_first(root: Path) -> list[Path]:
    """The checkpoints in `root`."""
    return sorted(root.glob("[0-9]" * 10), reverse=True)


def write(checkpoint: Path, contents: dict[str, Any]) -> None:
    manifest = {"format": FORMAT} | contents
    manifest["sha256"] = _digest(checkpoint, manifest)
    (checkpoint / _FILE).write_text(json.dumps(manifest, indent=2))


def read(checkpoint: Path) -> dict[str, Any] | None:
    """The manifest as it was written, or None if any file of the checkpoint is damaged."""
    try:
        manifest = json.loads((checkpoint / _FILE).read_bytes())
        version, stored = manifest["format"], manifest.pop("sha256", None)
        is_sound = stored == _digest(checkpoint, manifest)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None
    if isinstance(version, int) and version > FORMAT:
        raise JaxesError(
            f"{checkpoint} has checkpoint format {version} and this jaxes reads up to format "
            f"{FORMAT}; install the version of jaxes that wrote it"
        )
    return manifest if is_sound else None


def _digest(path: Path, manifest: dict[str, Any]) -> str:
    """A hash of the manifest and the arrays' files. orbax itself would not notice a changed bit."""
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())
    for name in sorted(p.relative_to(path).as_posix() for p in path.glob("arrays/**/*")):
        if (path / name).is_file() and not _LITTER.search(name):
            with (path / name).open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
