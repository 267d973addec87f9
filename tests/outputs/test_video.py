import ctypes.util
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

import jaxes
from tests.outputs.agents import random_agent
from tests.robots import SLIDER

NETWORK = jaxes.MLP(hidden=())


@pytest.fixture(scope="module")
def pendulum():
    env = jaxes.make_env("brax:inverted_pendulum")
    return random_agent(env, NETWORK), env


def gif_frames(path):
    with Image.open(path) as gif:
        return np.array([frame.convert("L") for frame in ImageSequence.Iterator(gif)], float)


@pytest.mark.parametrize(
    "name", ["Pendulum-v1", "Breakout-MinAtar", "Reacher-misc"], ids=["pygame", "gymnax", "undrawn"]
)
def test_a_gif_shows_the_episode(tmp_path, capfd, name):
    env = jaxes.make_env(name)
    video = jaxes.render(
        random_agent(env, NETWORK), env, tmp_path / "a.gif", max_steps=4, width=160
    )
    frames = gif_frames(video.path)
    assert (video.steps, len(frames), frames.shape[2]) == (4, 5, 160)
    scene = frames[:, 20:]  # below the title
    assert scene[0].std() > 5
    assert abs(scene[0] - scene[-1]).max() > 50
    assert capfd.readouterr().err == ""
    assert [path.name for path in tmp_path.iterdir()] == ["a.gif"]


def test_an_mp4_keeps_real_time_and_ends_with_the_episode(tmp_path):
    env = jaxes.make_env("CartPole-v1")
    video = jaxes.render(random_agent(env, NETWORK), env, tmp_path / "-a: b.MP4", width=151)
    assert video.total_reward == video.steps < 500
    decode = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        "-i",
        video.path,
        "-f",
        "rawvideo",
        "-pix_fmt",
        "gray",
    ]
    decoded = subprocess.run([*decode, "-"], capture_output=True, check=True)
    frames = np.frombuffer(decoded.stdout, np.uint8).reshape(-1, 100, 150)
    assert len(frames) == video.steps // 2 + 1
    assert b"25 fps" in decoded.stderr  # every second step of 0.02 s
    assert frames[0].std() > 5


@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="OpenGL (EGL) is not installed")
def test_brax_draws_without_a_display(tmp_path, monkeypatch, pendulum):
    for name in ("DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    frames = gif_frames(jaxes.render(*pendulum, tmp_path / "a.gif", max_steps=9, width=96).path)
    assert frames[0].std() > 5
    assert abs(frames[0] - frames[-1]).max() > 20


@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="OpenGL (EGL) is not installed")
def test_a_robot_fills_the_frame_unless_a_camera_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    rolling = SLIDER.replace("</mujoco>", '<keyframe><key qvel="1"/></keyframe></mujoco>')
    env = jaxes.Robot(rolling, lambda data: 0.0, max_steps=40)
    agent = random_agent(env, NETWORK)

    def heights(**options):
        video = jaxes.render(agent, env, tmp_path / "a.gif", width=96, **options)
        return (gif_frames(video.path) > 10).any(axis=2).mean(axis=1)

    assert heights().min() > 0.3
    assert heights()[0] > 0.75
    assert 0 < heights(camera="far").max() < 0.1
    with pytest.raises(jaxes.JaxesError, match="far"):
        heights(camera="fra")


def test_without_opengl_brax_still_has_its_page(tmp_path, monkeypatch, pendulum):
    monkeypatch.setitem(sys.modules, "mujoco.egl", None)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    with pytest.raises(jaxes.JaxesError, match=r"apt install.*\.html"):
        jaxes.render(*pendulum, tmp_path / "a.mp4")
    assert not list(tmp_path.iterdir())
    monkeypatch.undo()
    assert "viewer.js" in jaxes.render(*pendulum, tmp_path / "a.html", max_steps=3).path.read_text()
