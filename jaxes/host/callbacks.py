"""The way out of a compiled program, and the way back for errors."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxes.errors import JaxesError
from jaxes.sharding.devices import varying_like

_OURS = (JaxesError, KeyboardInterrupt)
_raised: list[BaseException] = []  # the newest, of which XLA passes on only the text


def on_host(f: Callable[..., Any], like: Any, *arguments: Any, batched: bool = False) -> Any:
    """`f` of NumPy arrays, with results of the types in `like`.

    Under `jax.vmap` it is called in a loop, or if `batched` once, with more leading axes on all.
    """

    def call(*arrays: Any) -> Any:
        try:
            results = f(*jax.tree.map(np.asarray, arrays))
        except _OURS as error:
            _raised[:] = [error]
            raise
        with np.errstate(over="ignore"):
            return jax.tree.map(lambda wanted, x: np.asarray(x, wanted.dtype), like, results)

    def fill(context: Any, buffers: Any, *arrays: Any) -> None:
        copies = jax.tree.map(lambda x: np.asarray(x).copy(), arrays)  # XLA reuses its buffers
        jax.tree.map(lambda buffer, x: np.copyto(np.asarray(buffer), x), buffers, call(*copies))

    method = "broadcast_all" if batched else "sequential"
    # `pure_callback` has an XLA thread copy large arguments, and hangs on a CPU if none is free.
    # But it alone runs once, not on each device, when XLA divides a program by itself.
    undivided = jax.local_device_count() == 1 or jax.sharding.get_abstract_mesh().manual_axes
    if jax.default_backend() == "cpu" and undivided:
        results = buffer_callback(fill, like, vmap_method=method)(*arguments)
    else:
        results = jax.pure_callback(call, like, *arguments, vmap_method=method)
    return varying_like(arguments, results)


@contextlib.contextmanager
def worker_errors() -> Iterator[None]:
    """Raise a callback's own error, in place of the one that XLA wraps it in."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as wrapper:
        for error in _raised:
            if error is not wrapper and type(error).__name__ in str(wrapper):
                raise _raised.pop() from None
        raise


def seeds_of(keys: jax.Array) -> jax.Array:
    """A simulator's seed for each of `keys`. envpool takes only int32."""
    return (jax.vmap(lambda key: jax.random.bits(key, (), jnp.uint32))(keys) >> 1).astype(jnp.int32)


def _is_news(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], _OURS))


# JAX would print a traceback for an error that is about to be raised anyway.
logging.getLogger("jax._src.callback").addFilter(_is_news)
