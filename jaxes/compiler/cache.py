"""Compiled kernels on disk, so that a second run starts quickly."""

import contextlib
import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

import llvmlite

from jaxes.settings.machine import cache_root

_MOST_FILES = 1000
_DIGEST_SIZE = 32


def cached(build: Callable[[], bytes], *inputs: str) -> bytes:
    """The result of `build`, stored under a hash of `inputs` and llvmlite's version."""
    key = hashlib.sha256("\0".join([llvmlite.__version__, *inputs]).encode())
    path = cache_root() / "kernels" / key.hexdigest()

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(key.digest() + code).digest()

    # A cache that cannot be read or written costs time, and nothing else.
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_SIZE] == checksum(stored[_DIGEST_SIZE:]):
            with contextlib.suppress(OSError):
                path.touch()
            return stored[_DIGEST_SIZE:]
    code = build()
    with contextlib.suppress(OSError):
        _store(path, checksum(code) + code)
    return code


def _store(path: Path, contents: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
        partial.write(contents)
    Path(partial.name).replace(path)
    by_age = sorted(path.parent.iterdir(), key=lambda file: file.stat().st_mtime)
    for unused in by_age[:-_MOST_FILES]:
        unused.unlink()
