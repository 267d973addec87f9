"""Write a run's best agent as an ONNX model."""

import argparse

from jaxes.cli.parser import Parser
from jaxes.cli.startup import start_jax
from jaxes.outputs.files import MODEL_TYPES, checked_output
from jaxes.storage.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    parser.add_run()
    parser.add_argument("--out", required=True, metavar="FILE.onnx", help="the model to write")


def run(arguments: argparse.Namespace) -> None:
    folder = RunFolder(arguments.run)
    checked_output(arguments.out, MODEL_TYPES)
    start_jax(folder.read_config().setup.x64)

    from jaxes.outputs.exporting import export
    from jaxes.training.loading import load

    print(f"wrote {export(load(folder.path), arguments.out)}")
