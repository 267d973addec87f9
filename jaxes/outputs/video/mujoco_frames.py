"""Frames of MuJoCo models, drawn off screen, and brax's HTML viewer."""

import contextlib
import copy
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import mujoco
import numpy as np

from jaxes.errors import JaxesError
from jaxes.outputs.video.camera import Camera
from jaxes.outputs.video.episode import Moment


def seconds_per_step(env: Any) -> float:
    _model(env)
    return float(env.stock.dt * getattr(env.stock, "action_repeat", 1))


def cameras(env: Any) -> list[str]:
    model = _model(env)
    return [model.camera(number).name for number in range(model.ncam)]


def page(env: Any, episode: Iterable[Moment]) -> str:
    from brax.io import html

    _model(env)
    system = env.stock.sys.tree_replace({"opt.timestep": env.stock.dt})
    states = [moment.state.stock.pipeline_state for moment in episode]
    return str(html.render(system, states, height="100vh", colab=False))


@contextlib.contextmanager
def painter(
    env: Any, width: int, camera_name: str | None = None
) -> Iterator[Callable[[Moment], np.ndarray]]:
    """`mujoco.Renderer` would do, but it fixes its OpenGL platform when mujoco is imported."""
    model, height = _staged(_model(env), width, env.family == "brax"), 3 * width // 4
    data, scene = mujoco.MjData(model), mujoco.MjvScene(model, maxgeom=model.ngeom + 1000)
    scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
    camera, view = Camera(model, camera_name), mujoco.MjrRect(0, 0, width, height)

    def paint(moment: Moment) -> np.ndarray:
        stock = moment.state.stock
        if env.family == "brax":
            data.qpos = stock.pipeline_state.q
        else:
            for name in ("qpos", "mocap_pos", "mocap_quat"):
                setattr(data, name, getattr(stock.data, name))
        mujoco.mj_fwdPosition(model, data)
        seen, everything = camera.following(data), mujoco.mjtCatBit.mjCAT_ALL
        if env.family == "brax" and _roams(model):
            data.light_xpos[:, :2] = data.subtree_com[1, :2]
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, seen, everything, scene)
        mujoco.mjr_render(view, scene, context)
        pixels = np.empty((height, width, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, view, context)
        return pixels[::-1]

    with contextlib.ExitStack() as stack:
        stack.callback(_open_gl(width, height).free)
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        stack.callback(context.free)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        yield paint


def _model(env: Any) -> Any:
    model = getattr(getattr(env.stock, "sys", env.stock), "mj_model", None)
    if model is None:
        raise JaxesError(f"{env.name} has no bodies to draw; `jaxes eval` gives its score")
    return model


def _staged(stock: Any, width: int, is_brax: bool) -> Any:
    """A copy of the model that is cheap to draw, on a floor that a fast runner cannot leave."""
    model = copy.copy(stock)
    model.vis.global_.offwidth = model.vis.global_.offheight = width
    model.vis.quality.shadowsize, model.vis.quality.offsamples = 1024, 4
    model.vis.quality.numslices, model.vis.quality.numstacks = 16, 8
    model.vis.headlight.ambient = 0.3
    if is_brax and _roams(model):
        model.vis.map.shadowclip = 3 / model.stat.extent
        model.light_pos[:, 2] = 4
        for floor in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE):
            model.geom_size[floor] = (0, 0, 4)  # MuJoCo's way to say endless
            if (material := model.geom_matid[floor]) >= 0:
                model.mat_texuniform[material], model.mat_texrepeat[material] = True, 1
                _soften(model, model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB])
    return model


def _soften(model: Any, texture: int) -> None:
    """Turn a black and white floor into two greys, against which a body and its shadow show."""
    if texture >= 0:
        size = model.tex_width[texture] * model.tex_height[texture] * model.tex_nchannel[texture]
        pixels = model.tex_data[model.tex_adr[texture] :][:size]
        pixels[:] = 130 + pixels // 6


def _roams(model: Any) -> bool:
    """A model whose body travels comes with a camera that tracks it."""
    return bool((model.cam_mode == mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM).any())


def _open_gl(width: int, height: int) -> Any:
    """A current context. On Linux it is EGL's, which needs no display, unless MUJOCO_GL is set."""
    try:
        if sys.platform == "linux" and "MUJOCO_GL" not in os.environ:
            from mujoco.egl import GLContext
        else:
            from mujoco import GLContext
        context = GLContext(width, height)
        context.make_current()
    except (ImportError, AttributeError, RuntimeError, OSError) as error:
        raise JaxesError(
            "this video needs OpenGL, which did not start; install it (on Debian or Ubuntu, "
            "`apt install libegl1 libgl1 libgl1-mesa-dri`), or render brax to .html"
        ) from error
    return context
