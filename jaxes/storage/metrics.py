"""metrics.jsonl: one line of JSON for each iteration."""

import itertools
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxes.errors import JaxesError

Row = dict[str, Any]

log = logging.getLogger(__name__)
_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def append(path: Path, rows: Sequence[Row]) -> None:
    with path.open("a", newline="\n") as file:
        file.writelines(_encode(row) + "\n" for row in rows)


def cut_after(path: Path, iteration: int) -> None:
    """Drop the lines that came after a checkpoint, which the resume will write again."""
    path.touch()
    with path.open("r+b") as file:
        kept = size = 0
        for line in itertools.islice(file, iteration):
            if not line.endswith(b"\n") or _is_after(line, iteration):
                break
            kept, size = kept + 1, size + len(line)
        file.truncate(size)
    if kept < iteration:
        log.warning("%s holds only %d of the run's %d lines so far", path, kept, iteration)


def read(path: Path) -> Iterator[Row]:
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                yield json.loads(line)
            except ValueError:
                # A last line with no end is being written, or was cut short by a kill.
                if line.endswith(b"\n") and line.strip():
                    raise JaxesError(f"line {number} of {path} is not JSON; remove it") from None


def _is_after(line: bytes, iteration: int) -> bool:
    try:
        return bool(json.loads(line)["iteration"] > iteration)
    except (ValueError, KeyError, TypeError):
        return False
