"""Teach Go1 to follow a joystick, export it, and drive it in plain MuJoCo with onnxruntime."""

import argparse
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime

TASK = "playground:Go1JoystickFlatTerrain"
SUBSTEPS, ACTION_SCALE = 5, 0.5  # the task's own
COMMANDS = [(1.0, 0.0, 0.0), (-0.5, 0.0, 0.0), (0.0, 0.5, 0.0), (0.0, 0.0, 1.0)]


def train_and_export(folder: Path, flags: list[str]) -> None:
    """The only part that needs JAX. It leaves policy.onnx and go1.mjb in `folder`."""
    import jaxes
    from jaxes.cli import main

    if not folder.exists() and main(["train", TASK, "--algo", "ppo", "--out", str(folder), *flags]):
        raise SystemExit(1)
    jaxes.export(jaxes.load(folder), folder / "policy.onnx")
    mujoco.mj_saveModel(jaxes.make_env(TASK).stock.mj_model, str(folder / "go1.mjb"))


def drive(folder: Path, command: tuple[float, float, float], steps: int = 500) -> np.ndarray:
    """The mean forward, sideways and turning speeds that the robot reaches."""
    model = mujoco.MjModel.from_binary_path(str(folder / "go1.mjb"))
    policy = onnxruntime.InferenceSession(folder / "policy.onnx")
    data, home = mujoco.MjData(model), model.keyframe("home")
    mujoco.mj_resetDataKeyframe(model, data, home.id)
    mujoco.mj_forward(model, data)
    pose, speeds = home.qpos[7:], []
    action = seen_action = np.zeros(model.nu)
    for _ in range(steps):
        velocity, gyro = data.sensor("local_linvel").data, data.sensor("gyro").data
        down = -data.site("imu").xmat[6:]
        parts = [velocity, gyro, down, data.qpos[7:] - pose, data.qvel[6:], seen_action, command]
        obs = np.concatenate(parts, dtype=np.float32)[None]
        # The task makes its observation before it records the action, so that lags by a step.
        seen_action, action = action, policy.run(["action"], {"obs_state": obs})[0][0]
        speeds.append([*velocity[:2], gyro[2]])
        data.ctrl = pose + ACTION_SCALE * action
        mujoco.mj_step(model, data, nstep=SUBSTEPS)
    return np.mean(speeds, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `jaxes train`.")
    parser.add_argument("folder", type=Path, help="the run; it is trained if it does not exist")
    args, flags = parser.parse_known_args()
    if not (args.folder / "go1.mjb").exists():
        train_and_export(args.folder, flags)
    for command in COMMANDS:
        print(f"asked for {command}, and got {drive(args.folder, command).round(2)}")
