"""The camera of a MuJoCo video."""

from typing import Any

import mujoco
import numpy as np

_MARGIN = 1.05  # the picture's height over that of the sphere around the robot
_PULL = 0.5  # the share of the way to the robot that the camera moves in a frame


class Camera:
    """The model's camera of this name, or else one that keeps the robot in a full frame.

    The robot is every body that shares a root with an actuated joint.
    """

    def __init__(self, model: Any, name: str | None) -> None:
        self._model, self._view = model, mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, self._view)
        self._view.distance, self._view.elevation = 0, -20
        if name is not None:
            self._view.type = mujoco.mjtCamera.mjCAMERA_FIXED
            self._view.fixedcamid = model.camera(name).id
        joints = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT, 0]
        roots = model.body_rootid[model.jnt_bodyid[joints if len(joints) else slice(None)]]
        self._geoms = np.isin(model.body_rootid[model.geom_bodyid], roots)

    def following(self, data: Any) -> Any:
        """MuJoCo's camera for the next frame. It backs away when the robot stretches, and stays."""
        view, places = self._view, data.geom_xpos[self._geoms]
        if not len(places):
            return view
        radii = self._model.geom_rbound[self._geoms]
        low, high = (places - radii[:, None]).min(axis=0), (places + radii[:, None]).max(axis=0)
        view.lookat += ((low + high) / 2 - view.lookat) * (_PULL if view.distance else 1)
        reach = (np.linalg.norm(places - view.lookat, axis=1) + radii).max()
        slope = np.tan(np.radians(self._model.vis.global_.fovy) / 2)
        view.distance = max(view.distance, _MARGIN * reach / slope)
        return view
