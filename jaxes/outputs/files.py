"""Files that a command makes from a run: pictures, videos and models."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxes.errors import JaxesError
from jaxes.storage.folder import PathLike

PLOT_TYPES = (".png", ".svg", ".pdf")
VIDEO_TYPES = (".mp4", ".gif", ".html")
MODEL_TYPES = (".onnx",)


def checked_output(out: PathLike, types: Sequence[str]) -> Path:
    path = Path(out).expanduser()
    if path.suffix.lower() not in types or path.is_dir():
        raise JaxesError(f"cannot write {path}; name a file that ends in {' or '.join(types)}")
    if not path.parent.is_dir():
        raise JaxesError(f"cannot write {path}: there is no folder {path.parent}; make it first")
    return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes `path`'s place only once it is whole."""
    with tempfile.TemporaryDirectory(dir=path.parent.resolve(), prefix=".jaxes-") as scratch:
        partial = Path(scratch, "partial" + path.suffix.lower())
        yield partial
        partial.replace(path)
