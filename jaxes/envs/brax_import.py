"""Import and construct brax's environments without its notices, on today's JAX."""

import contextlib
import functools
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import mujoco

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints that warp is not installed
    from brax import envs, fluid
    from mujoco import mjx

__all__ = ["envs", "quietly"]


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hide brax's maintenance warning, and MuJoCo's remarks on brax's own model files."""
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Brax System")
            warnings.filterwarnings("ignore", message=".*is deprecated")
            yield
    finally:
        mujoco.set_mju_user_warning(handler)


class _NumpyForFluid:
    """brax 0.14's fluid forces (Swimmer) call `clip(a_min=)`, a keyword that JAX has removed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name)

    @staticmethod
    def clip(x: Any, *bounds: Any, **named: Any) -> Any:
        return jnp.clip(x, *bounds, **{k.removeprefix("a_"): v for k, v in named.items()})


def _on_own_device(make: Callable[..., Any]) -> Callable[..., Any]:
    """MJX puts its arrays on device 0, which in a cluster only process 0 can read."""

    @functools.wraps(make)
    def placed(*args: Any, **named: Any) -> Any:
        if jax.process_count() > 1 and len(args) == 1:
            named.setdefault("device", jax.local_devices()[0])
        return make(*args, **named)

    return placed


fluid.jp = _NumpyForFluid()
mjx.put_model, mjx.make_data = _on_own_device(mjx.put_model), _on_own_device(mjx.make_data)
