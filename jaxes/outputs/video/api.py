"""`jaxes.render`: play an episode, draw it, encode it."""

import contextlib
import importlib
import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import imageio_ffmpeg
from PIL import Image

from jaxes.errors import JaxesError, check_choice, check_count
from jaxes.outputs.files import VIDEO_TYPES, PathLike, checked_output, replacing
from jaxes.outputs.video.episode import Watched
from jaxes.policies import Agent
from jaxes.rollouts import with_horizon

# Each module has `seconds_per_step(env)`, and `painter(env, width)`: a context that gives a
# function from a `Moment` to pixels, [height, width, 3]. It may have a `simulator` for `Watched`,
# and `cameras(env)`, one of which `painter` then takes too.
_FAMILIES = {
    "custom": "jaxes.outputs.video.own_frames",
    "gymnax": "jaxes.outputs.video.gymnax_frames",
    "brax": "jaxes.outputs.video.mujoco_frames",
    "playground": "jaxes.outputs.video.mujoco_frames",
    "robot": "jaxes.outputs.video.mujoco_frames",
    "gym": "jaxes.outputs.video.host_frames",
    "envpool": "jaxes.outputs.video.host_frames",
}
_SHORTEST_FRAME = 0.03  # seconds; steps are skipped so that the video keeps real time
_WIDTHS = (16, 4096)


class Video(NamedTuple):
    path: Path
    steps: int
    total_reward: float


def render(
    agent: Agent,
    env: Any,
    out: PathLike,
    *,
    seed: int = 0,
    max_steps: int | None = None,
    width: int = 480,
    camera: str | None = None,
) -> Video:
    """Write one episode to `out`: an .mp4 or .gif, or for brax an .html page with its 3D viewer.

    `camera` names one of a MuJoCo model's own. By default the picture follows the robot.
    """
    path = checked_output(out, VIDEO_TYPES)
    check_count("seed", seed, least=0)
    if width not in range(_WIDTHS[0], _WIDTHS[1] + 1):
        raise JaxesError(f"width must be from {_WIDTHS[0]} to {_WIDTHS[1]} pixels, not {width!r}")
    env = with_horizon(env, max_steps)
    family = importlib.import_module(_FAMILIES.get(env.family, _FAMILIES["custom"]))
    if camera is not None and (path.suffix == ".html" or not hasattr(family, "cameras")):
        raise JaxesError("only an .mp4 or .gif of a MuJoCo model has cameras; leave camera out")
    if camera is not None:
        check_choice("camera", camera, family.cameras(env))
    view = () if camera is None else (camera,)
    episode = Watched(agent, env, seed, getattr(family, "simulator", None))
    with replacing(path) as partial:
        if partial.suffix != ".html":
            step_seconds = family.seconds_per_step(env)
            stride = max(1, -int(-_SHORTEST_FRAME // step_seconds))
            with family.painter(env, width, *view) as paint:
                moments = (moment for moment in episode if moment.step % stride == 0)
                frames = (_resized(paint(moment), width) for moment in moments)
                write = _write_gif if partial.suffix == ".gif" else _write_mp4
                write(partial, frames, stride * step_seconds)
        elif env.family == "brax":
            partial.write_text(family.page(env, episode), encoding="utf-8")
        else:
            raise JaxesError(f"only brax has an HTML viewer; render {env.name} to .mp4 or .gif")
    return Video(path, episode.last.step, episode.last.total_reward)


def _resized(pixels: Any, width: int) -> Image.Image:
    """A frame scaled to `width`, with the even sides that H.264 needs."""
    image = Image.fromarray(pixels)
    height = round(width * image.height / image.width)
    return image.resize((width - width % 2, height - height % 2), Image.Resampling.LANCZOS)


def _write_gif(path: Path, frames: Iterator[Image.Image], frame_seconds: float) -> None:
    duration = 10 * round(100 * frame_seconds)  # a GIF counts in hundredths of a second
    next(frames).save(path, save_all=True, append_images=frames, duration=duration, loop=0)


def _write_mp4(path: Path, frames: Iterator[Image.Image], frame_seconds: float) -> None:
    # Not imageio_ffmpeg.write_frames: it forks, which is unsafe beside JAX's threads, and it
    # ignores the exit status.
    first = next(frames)
    source = f"-f rawvideo -pix_fmt rgb24 -s {first.width}x{first.height} -r {1 / frame_seconds}"
    options = f"-loglevel quiet {source} -i - -vcodec libx264 -pix_fmt yuv420p -crf 20"
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *options.split(), str(path)]
    with (
        contextlib.suppress(BrokenPipeError),
        subprocess.Popen(command, stdin=subprocess.PIPE) as encoder,
    ):
        assert encoder.stdin is not None
        for frame in itertools.chain([first], frames):
            encoder.stdin.write(frame.tobytes())
    if encoder.wait():
        raise JaxesError("ffmpeg could not write the video; check that the disk has room")
