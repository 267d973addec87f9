"""The arguments of every command that opens a stored run."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from jaxes.cli.startup import start_jax
from jaxes.errors import JaxesError
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder


@dataclass(frozen=True)
class RunArguments:
    run: Annotated[str, "DIR"]
    """A run's folder."""
    _: KW_ONLY
    env: Annotated[str | None, "ENV"] = None
    """gym:module:Id-v0 again, if the run was given that. A run's folder never causes an import."""

    def open(self) -> RunFolder:
        """The run, with its config checked, and this process ready for it."""
        folder = RunFolder(self.run)
        self.start(folder.config)
        return folder

    def start(self, config: Config) -> None:
        """Start JAX as the run had it, and import what its environment needs."""
        start_jax(config.setup.x64)
        if self.env is not None:
            from jaxes.envs.registry import after_importing, resolve_name

            if resolve_name(after_importing(self.env)) != resolve_name(config.setup.env):
                raise JaxesError(f"{self.run} was trained on {config.setup.env}, not {self.env}")
