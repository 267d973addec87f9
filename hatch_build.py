"""Stop an installation on a Python that is too new, with a line that says what to do."""

import sys

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PythonCheck(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if sys.version_info >= (3, 15):
            sys.exit(
                "jaxes needs Python 3.14, since gymnax refuses 3.15; in the checkout, run: "
                "pip install uv && uv venv && uv pip install ."
            )
