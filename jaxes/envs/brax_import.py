"""Import and run brax and MJX without their notices, on today's JAX."""

import contextlib
import io
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import mujoco

from jaxes.temporary import replaced

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints that warp is not installed
    from brax import envs
    from mujoco import mjx

__all__ = ["envs", "mjx", "physics", "quietly"]

# Two threads that took turns inside `physics` would restore each other's replacements.
_ONE_THREAD = threading.RLock()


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


@contextlib.contextmanager
def physics() -> Iterator[None]:
    """The block in which to build or trace a brax or MJX environment. Nothing outlasts it."""
    makers = ("put_model", "put_data", "make_data") if jax.process_count() > 1 else ()
    with (
        _ONE_THREAD,
        warnings.catch_warnings(action="ignore", category=FutureWarning),  # MJX's, about numpy
        replaced(vars(jnp), clip=_with_old_keywords(jnp.clip)),
        replaced(vars(mjx), **{name: _on_own_device(getattr(mjx, name)) for name in makers}),
        jax.default_matmul_precision("highest"),  # a GPU's default, TF32, changes the physics
    ):
        yield


def _with_old_keywords(clip: Callable[..., Any]) -> Callable[..., Any]:
    """`clip` with the keyword `a_min`, which JAX has removed and brax's fluid forces use."""
    return lambda *args, **named: clip(*args, **{k.removeprefix("a_"): v for k, v in named.items()})


def _on_own_device(make: Callable[..., Any]) -> Callable[..., Any]:
    """`make` on this process's device. MJX picks device 0, which only process 0 can read."""

    def placed(*args: Any, **named: Any) -> Any:
        if not any(isinstance(x, jax.Device) for x in (*args, *named.values())):
            named["device"] = jax.local_devices()[0]
        return make(*args, **named)

    return placed
