"""Calls from a compiled program to Python."""

import logging
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxes.errors import JaxesError
from jaxes.rollouts.callback_errors import with_notes_as_text
from jaxes.sharding.devices import varying_like


def on_host(f: Callable[..., Any], like: Any, *arguments: Any, batched: bool = False) -> Any:
    """`f` of NumPy arrays, with results of the types in `like`.

    Under `jax.vmap` it is called in a loop, or if `batched` once, with more leading axes on all.
    """

    def call(*arrays: Any) -> Any:
        try:
            results = f(*jax.tree.map(np.asarray, arrays))
        except JaxesError as error:
            raise with_notes_as_text(error) from None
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


def seeds_of(keys: jax.Array) -> jax.Array:
    """A simulator's seed for each of `keys`. envpool takes only int32."""
    return (jax.vmap(lambda key: jax.random.bits(key, (), jnp.uint32))(keys) >> 1).astype(jnp.int32)


def _is_unexpected(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], JaxesError | KeyboardInterrupt))


# JAX would print a traceback for an error that is about to be raised anyway.
logging.getLogger("jax._src.callback").addFilter(_is_unexpected)
