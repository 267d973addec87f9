"""Make a video of a run's best agent."""

import argparse

from jaxes.cli.parser import Parser
from jaxes.cli.startup import start_jax
from jaxes.runs.files import VIDEO_TYPES, checked_output
from jaxes.runs.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    parser.add_run()
    parser.add_argument(
        "--out", required=True, metavar="FILE", help="an .mp4 or .gif; for brax, also an .html"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="picks the episode")
    parser.add_argument("--max-steps", type=int, metavar="N", help="default: the run's limit")
    parser.add_argument("--width", type=int, default=480, metavar="PIXELS", help="default: 480")


def run(arguments: argparse.Namespace) -> None:
    options = vars(arguments)
    folder = RunFolder(options.pop("run"))
    checked_output(arguments.out, VIDEO_TYPES)
    start_jax(folder.read_config().setup.x64)

    from jaxes.runs.loading import load, run_env
    from jaxes.runs.video import render

    env = run_env(folder)
    video = render(load(folder.path, env=env), env, **options)
    print(f"wrote {video.path}: {video.steps:,} steps, with a return of {video.total_reward:.1f}")
