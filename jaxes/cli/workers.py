"""`--workers`, which belongs to the machine: it changes no result, and no run stores it."""

import argparse
import os
from typing import Any

from jaxes.errors import check_count


def add_workers(parser: argparse.ArgumentParser) -> None:
    text = "Processes that step gym and envpool simulators; by default, one for each core."
    parser.add_argument(
        "--workers", type=int, action=_Workers, default=argparse.SUPPRESS, metavar="N", help=text
    )


class _Workers(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, count: Any, flag: str | None = None) -> None:
        check_count("workers", count)
        os.environ["JAXES_WORKERS"] = str(count)
