"""`jaxes export`."""

from dataclasses import dataclass
from typing import Annotated

from jaxes.cli.stored import RunArguments
from jaxes.outputs.files import MODEL_TYPES, checked_output


@dataclass(frozen=True, kw_only=True)
class Arguments(RunArguments):
    """Write a run's best agent as an ONNX model."""

    out: Annotated[str, "FILE.onnx"]
    """The model to write."""


def run(arguments: Arguments) -> None:
    checked_output(arguments.out, MODEL_TYPES)
    folder = arguments.open()

    from jaxes.outputs.exporting import export
    from jaxes.training.loading import best_agent

    print(f"wrote {export(best_agent(folder), arguments.out)}")
