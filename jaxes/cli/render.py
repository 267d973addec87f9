"""`jaxes render`."""

from dataclasses import dataclass
from typing import Annotated

from jaxes.cli.stored import AgentArguments
from jaxes.errors import JaxesError
from jaxes.outputs.files import VIDEO_TYPES, checked_output


@dataclass(frozen=True, kw_only=True)
class Arguments(AgentArguments):
    """Make a video of a run's best agent."""

    out: Annotated[str | None, "FILE"] = None
    """An .mp4 or .gif; for brax, also an .html."""
    live: bool = False
    """Show a window in place of writing a file, for gym and envpool."""
    seed: int = 0
    """Picks the episode."""
    max_steps: int | None = None
    """The longest episode; by default, the run's limit."""
    width: Annotated[int, "PIXELS"] = 480
    """The picture's width."""
    camera: Annotated[str | None, "NAME"] = None
    """One of a MuJoCo model's cameras; by default, the picture follows the robot."""


def run(arguments: Arguments) -> None:
    if arguments.live == (arguments.out is not None):
        raise JaxesError("give either --out FILE or --live")
    if arguments.live and arguments.camera is not None:
        raise JaxesError("--camera is for a file; give --out FILE in place of --live")
    if arguments.out is not None:
        checked_output(arguments.out, VIDEO_TYPES)
    folder = arguments.open("env", "policy")
    env = arguments.make_env(folder.config)

    from jaxes.outputs.video import render, watch

    agent = arguments.agent(folder, env)
    options = {name: getattr(arguments, name) for name in ("seed", "max_steps", "width")}
    if arguments.out is None:
        last = watch(agent, env, **options)
        print(f"showed {last.step:,} steps, with a return of {last.total_reward:.1f}")
        return
    video = render(agent, env, arguments.out, camera=arguments.camera, **options)
    print(f"wrote {video.path}: {video.steps:,} steps, with a return of {video.total_reward:.1f}")
