"""`jaxes.Robot`: the user's own MuJoCo model as an environment."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxes.envs.arguments import keyword_defaults
from jaxes.envs.brax_import import mjx, physics
from jaxes.envs.physics_env import PhysicsEnv, Randomizer
from jaxes.errors import JaxesError, check_count, check_range

_CONTROL_PERIOD = 0.02  # seconds


class Robot(PhysicsEnv):
    """A MuJoCo model and a reward, simulated by MJX.

    Each function takes MJX's `Data` after a step, and may take the action as a second argument.
    Actions lie between -1 and 1, and span each actuator's `ctrlrange` if it has one.

    Args:
        xml: the path of an MJCF file, its text, or a `mujoco.MjModel`.
        reward: a number, or a dict of terms. Their sum is the reward, and each is a metric.
        observe: an array or a dict of arrays. By default: `qpos`, without the first free joint's x
            and y, then `qvel`, `act` and `sensordata`.
        done: whether the episode has ended. By default only `max_steps` ends it.
        substeps: steps of the physics for each action. By default, those in 0.02 s.
        max_steps: the longest episode, in actions.
        reset_noise: the most by which an episode's first positions and velocities differ from the
            model's first keyframe, or from its rest pose if it has none.
        action_scale: multiplies actions.
        randomize: a function of (model, keys), as MuJoCo Playground's domain randomisers are.
    """

    is_custom = True

    def __init__(
        self,
        xml: str | os.PathLike[str] | mujoco.MjModel,
        reward: Callable[..., Any],
        observe: Callable[..., Any] | None = None,
        done: Callable[..., Any] | None = None,
        *,
        substeps: int | None = None,
        max_steps: int = 1000,
        reset_noise: float = 0.01,
        action_scale: float = 1.0,
        randomize: Randomizer | None = None,
    ) -> None:
        model = _load(xml)
        if substeps is None:
            substeps = max(1, round(_CONTROL_PERIOD / model.opt.timestep))
        check_count("substeps", substeps)
        check_count("max_steps", max_steps)
        check_range("reset_noise", reset_noise, 0)
        check_range("action_scale", action_scale, 0, above=True)
        observe = observe or functools.partial(_joints_and_sensors, model)
        given = {"reward": reward, "observe": observe, "done": done or (lambda _: False)}
        task = _Task(*(_with_action(name, f) for name, f in given.items()))
        name = "robot:" + model.names.partition(b"\0")[0].decode()
        try:
            with physics(), jax.core.eval_context():  # a sweep builds its algorithm under jit
                stock = _Simulation(model, task, substeps, reset_noise, action_scale)
            super().__init__(stock, name, {}, max_steps, randomize)
        except NotImplementedError as error:
            raise JaxesError(f"MJX cannot simulate {name}: {error}") from error


class _Task(NamedTuple):
    reward: Callable[[Any, jax.Array], Any]
    observe: Callable[[Any, jax.Array], Any]
    done: Callable[[Any, jax.Array], Any]


class _State(NamedTuple):
    data: Any
    obs: Any
    reward: jax.Array
    done: jax.Array
    metrics: dict[str, jax.Array]


class _Simulation:
    """The robot in the shape of a MuJoCo Playground environment."""

    def __init__(self, model: Any, task: _Task, substeps: int, noise: float, scale: float) -> None:
        self.mj_model, self._mjx_model = model, mjx.put_model(model, impl="jax")
        self.action_size, self.dt = model.nu, substeps * model.opt.timestep
        self._task, self._substeps, self._noise = task, substeps, noise
        low, high = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-1], [1]])
        self._middle, self._reach = (high + low) / 2, scale * (high - low) / 2
        self._start = mujoco.MjData(model)
        if model.nkey:
            mujoco.mj_resetDataKeyframe(model, self._start, 0)

    def reset(self, key: jax.Array) -> _State:
        fields = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat")
        start = {name: jnp.asarray(getattr(self._start, name), float) for name in fields}
        for name, own in zip(("qpos", "qvel"), jax.random.split(key), strict=True):
            start[name] += self._noise * jax.random.uniform(own, start[name].shape, minval=-1)
        data = mjx.make_data(self.mj_model, impl="jax").replace(**start)
        return self._judged(mjx.forward(self._mjx_model, data), jnp.zeros(self.action_size))

    def step(self, state: _State, action: jax.Array) -> _State:
        data = state.data.replace(ctrl=self._middle + self._reach * action)
        data = jax.lax.fori_loop(0, self._substeps, lambda _, x: mjx.step(self._mjx_model, x), data)
        # MuJoCo leaves the bodies' places as they were before the last substep.
        data = mjx.com_pos(self._mjx_model, mjx.kinematics(self._mjx_model, data))
        return self._judged(data, action)

    def _judged(self, data: Any, action: jax.Array) -> _State:
        reward, obs, done = (f(data, action) for f in self._task)
        named = isinstance(reward, dict)
        parts = reward if named else {"reward": reward}
        terms = {name: _number(name, x).astype(float) for name, x in parts.items()}
        metrics = {f"reward/{name}": x for name, x in terms.items()} if named else {}
        return _State(data, obs, sum(terms.values(), jnp.zeros(())), _number("done", done), metrics)


def _load(xml: Any) -> Any:
    try:
        if isinstance(xml, mujoco.MjModel):
            model = xml
        elif isinstance(xml, str) and "<" in xml:
            model = mujoco.MjModel.from_xml_string(xml)
        else:
            model = mujoco.MjModel.from_xml_path(str(Path(xml).expanduser()))
    except (TypeError, ValueError) as error:
        raise JaxesError(f"cannot read the model: {' '.join(str(error).split())}") from error
    if not model.nu:
        raise JaxesError("the model has no actuator, so a policy could do nothing")
    return model


def _with_action(name: str, f: Any) -> Callable[[Any, jax.Array], Any]:
    if not callable(f):
        raise JaxesError(f"{name} must be a function of MJX's data, not {f!r}")
    given = keyword_defaults(f).items()
    needed = [x for x, default in given if default is inspect.Parameter.empty or x == "action"]
    if len(needed) > 2:
        raise JaxesError(f"{name} must take (data) or (data, action), not {len(needed)} arguments")
    return f if len(needed) == 2 else lambda data, _: f(data)


def _joints_and_sensors(model: Any, data: Any) -> jax.Array:
    """Where a robot stands on the floor would only distract it."""
    free = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE][:1]
    qpos = jnp.delete(data.qpos, np.concatenate([free, free + 1]))
    return jnp.concatenate([qpos, data.qvel, data.act, data.sensordata])


def _number(name: str, value: Any) -> jax.Array:
    if value is None or jnp.size(value) != 1:
        got = "None" if value is None else f"an array of shape {jnp.shape(value)}"
        raise JaxesError(f"{name} must be one number, not {got}")
    return jnp.reshape(value, ())
