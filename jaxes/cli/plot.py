"""Draw learning curves, against steps and against time."""

import argparse

from jaxes.cli.parser import Parser


def add_arguments(parser: Parser) -> None:
    parser.add_run(nargs="+")
    parser.add_argument("--out", required=True, metavar="FILE", help="a .png, .svg or .pdf")
    parser.add_argument(
        "--metric", default="return_mean", metavar="NAME", help="a key of metrics.jsonl"
    )
    parser.add_argument("--labels", nargs="+", metavar="TEXT", help="a name for each curve")


def run(arguments: argparse.Namespace) -> None:
    from jaxes.outputs.plotting import plot

    plot(arguments.run, arguments.out, metric=arguments.metric, labels=arguments.labels)
    print(f"wrote {arguments.out}")
