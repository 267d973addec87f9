"""The arguments of every command that opens a stored run."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from jaxes.cli.startup import start_jax
from jaxes.errors import JaxesError
from jaxes.settings.sources import OWN_PARTS, is_source
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder

if TYPE_CHECKING:
    from jaxes.envs.protocol import BaseEnv
    from jaxes.policies import Agent


@dataclass(frozen=True, kw_only=True)
class ObjectiveArguments:
    measure: Annotated[str | None, "FILE.py:NAME"] = None
    """For ES, your function of a step, whose results are summed over each episode."""
    fitness: Annotated[str | None, "FILE.py:NAME"] = None
    """For ES, your function of an episode, to raise in place of the return."""


@dataclass(frozen=True)
class RunArguments:
    run: Annotated[str, "DIR"]
    """A run's folder."""
    _: KW_ONLY
    env: Annotated[str | None, "ENV"] = None
    """Your FILE.py:NAME or gym:module:Id-v0 again. A run's folder never causes an import."""
    policy: Annotated[str | None, "FILE.py:NAME"] = None
    """Your own policy again."""

    def typed(self) -> dict[str, str]:
        """The parts of the run that the command line names."""
        return {part: text for part in OWN_PARTS if (text := getattr(self, part, None)) is not None}

    def start(self, config: Config) -> dict[str, str]:
        """Start JAX as the run had it. Gives those parts of `typed` that are the user's code."""
        own, setup = self.typed(), config.setup
        # A file may name a built-in network, which the run then stores by its sizes.
        allowed = {"env", *setup.custom, *["policy"] * is_source(self.policy)}
        for part in own.keys() - allowed:
            raise JaxesError(f"{self.run} has no {part} of your own; leave out --{part}")
        start_jax(setup.x64)

        from jaxes.envs.registry import after_importing, names_code, resolve_name

        if "env" in own and not names_code(own["env"]):
            name = resolve_name(after_importing(own.pop("env")))
            if "env" in setup.custom or name != resolve_name(setup.env):
                raise JaxesError(f"{self.run} was trained on {setup.env}, not {self.env}")
        return own


@dataclass(frozen=True, kw_only=True)
class AgentArguments(RunArguments):
    last: bool = False
    """Use the agent of the newest checkpoint, in place of the best one."""

    def open(self, *needed: str) -> RunFolder:
        """The run, if the command line names those of the `needed` parts that are the user's."""
        folder = RunFolder(self.run)
        folder.config.setup.check_given(set(needed) - set(self.typed()), "name it again")
        return folder

    def make_env(self, config: Config) -> "BaseEnv":
        """The run's environment, with its arguments and time limit."""
        own = self.start(config)

        from jaxes.training.from_config import build_env

        return build_env(config.setup, True, own.get("env"))

    def agent(self, folder: RunFolder, env: "BaseEnv | None") -> "Agent":
        from jaxes.training.loading import best_agent

        return best_agent(folder, self.policy, env, self.last)
