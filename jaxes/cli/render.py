"""Make a video of a run's best agent."""

import argparse

from jaxes.cli.parser import Parser
from jaxes.cli.startup import start_jax
from jaxes.outputs.files import VIDEO_TYPES, checked_output
from jaxes.storage.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    parser.add_run()
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--out", metavar="FILE", help="an .mp4 or .gif; for brax, also an .html")
    where.add_argument("--live", action="store_true", help="a window, for gym and envpool")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="picks the episode")
    parser.add_argument("--max-steps", type=int, metavar="N", help="default: the run's limit")
    parser.add_argument("--width", type=int, default=480, metavar="PIXELS", help="default: 480")


def run(arguments: argparse.Namespace) -> None:
    options = vars(arguments)
    folder = RunFolder(options.pop("run"))
    out, live = options.pop("out"), options.pop("live")
    if not live:
        checked_output(out, VIDEO_TYPES)
    start_jax(folder.read_config().setup.x64)

    from jaxes.outputs.video import render, watch
    from jaxes.training.loading import load, run_env

    env = run_env(folder)
    agent = load(folder.path, env=env)
    if live:
        last = watch(agent, env, **options)
        print(f"showed {last.step:,} steps, with a return of {last.total_reward:.1f}")
        return
    video = render(agent, env, out, **options)
    print(f"wrote {video.path}: {video.steps:,} steps, with a return of {video.total_reward:.1f}")
