"""metrics.jsonl: one line of JSON for each iteration, after one for the start."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxes.errors import JaxesError

Row = dict[str, Any]

_LONGEST_LINE = 2**20  # bytes

log = logging.getLogger(__name__)
_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def append(path: Path, rows: Sequence[Row]) -> None:
    with path.open("a", newline="\n") as file:
        file.writelines(_encode(row) + "\n" for row in rows)


def replace_last(path: Path, row: Row) -> None:
    with path.open("r+b") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
        file.seek(start + file.read().rfind(b"\n", 0, -1) + 1)
        file.write(_encode(row).encode() + b"\n")
        file.truncate()


def cut_after(path: Path, iteration: int) -> Row | None:
    """Drop the lines after a checkpoint, which a resume writes again. Gives the checkpoint's."""
    path.touch()
    with path.open("r+b") as file:
        last: Row = {"iteration": 0}
        size = 0
        for line in file:
            row = _row_or(last, line)
            if last["iteration"] == iteration or row["iteration"] > iteration or line[-1:] != b"\n":
                break
            last, size = row, size + len(line)
        file.truncate(size)
    if last["iteration"] < iteration:
        log.warning("%s ends at iteration %d of %d so far", path, last["iteration"], iteration)
    return last if last["iteration"] == iteration else None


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


def _row_or(default: Row, line: bytes) -> Row:
    """The row on `line`, or `default` if the line is damaged."""
    try:
        row = json.loads(line)
        return row if isinstance(row["iteration"], int) else default
    except (ValueError, KeyError, TypeError):
        return default
