"""`jaxes export`."""

from dataclasses import dataclass
from typing import Annotated

from jaxes.cli.stored import AgentArguments
from jaxes.outputs.files import MODEL_TYPES, checked_output


@dataclass(frozen=True, kw_only=True)
class Arguments(AgentArguments):
    """Write a run's best agent as an ONNX model."""

    out: Annotated[str, "FILE.onnx"]
    """The model to write."""


def run(arguments: Arguments) -> None:
    checked_output(arguments.out, MODEL_TYPES)
    folder = arguments.open("policy")
    arguments.start(folder.config)
    env = arguments.make_env(folder.config) if arguments.env else None

    from jaxes.outputs.exporting import export

    print(f"wrote {export(arguments.agent(folder, env), arguments.out)}")
