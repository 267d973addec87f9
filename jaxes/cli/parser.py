"""An argument parser whose complaints are one line, and name the nearest flag."""

import argparse
import re
from typing import Any, NoReturn

from jaxes.errors import JaxesError, unknown_name


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)
        # argparse would take -1e3 for a flag.
        self._negative_number_matcher = re.compile(r"^-\.?\d")

    def add_run(self, **options: Any) -> None:
        self.add_argument("run", metavar="DIR", help="a run's folder", **options)

    def parse(self, words: list[str]) -> argparse.Namespace:
        flags = list(self._option_string_actions)
        # First, or the value of a misspelt flag would be blamed as a stray argument.
        for word in words:
            if re.match(r"--?[a-zA-Z]", word) and (name := word.split("=")[0]) not in flags:
                raise unknown_name("flag", name, flags, hint=f"`{self.prog} --help` shows them")
        return self.parse_args(words)

    def error(self, message: str) -> NoReturn:
        raise JaxesError(f"{message}; see `{self.prog} --help`")
