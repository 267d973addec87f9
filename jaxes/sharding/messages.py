"""Messages from process 0 to the others, over JAX's own broadcast. Nothing is pickled."""

import contextlib
import io
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxes.errors import JaxesError, ReportedError

_FIRST_PART = 4096  # bytes: the length, and all of a short message
_HEADER = "message.json"


class LostProcess(JaxesError):
    """Another process has died, so the cluster cannot even be left in good order."""


def is_leader() -> bool:
    return jax.process_index() == 0


def send(message: Mapping[str, Any], arrays: Mapping[str, Any] | None = None) -> None:
    if jax.process_count() > 1:
        contents = io.BytesIO()
        header = np.frombuffer(json.dumps(message, default=np.generic.item).encode(), np.uint8)
        np.savez(contents, allow_pickle=False, **{_HEADER: header}, **(arrays or {}))
        _broadcast(contents.getvalue())


def receive() -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = dict(np.load(io.BytesIO(_broadcast(b"")), allow_pickle=False))
    message = json.loads(arrays.pop(_HEADER).tobytes())
    if "error" in message:
        raise ReportedError(message["error"])
    return message, arrays


def from_leader(decide: Callable[[], Any]) -> Any:
    """Run `decide` in process 0 alone. All get its result, as JSON carries it, or its error."""
    if not is_leader():
        return receive()[0]["value"]
    with errors_shared():
        value = decide()
    send({"value": value})
    return value


@contextlib.contextmanager
def errors_shared() -> Iterator[None]:
    """Send any error in process 0's block to the others, which wait for its next message."""
    try:
        yield
    except LostProcess:
        raise
    except BaseException as error:
        with contextlib.suppress(LostProcess):
            send({"error": f"process 0 stopped: {str(error) or type(error).__name__}"})
        raise


@contextlib.contextmanager
def noticing_losses() -> Iterator[None]:
    """Turn a failed exchange with another process into `LostProcess`."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not any(library in str(error) for library in ("Gloo", "NCCL")):
            raise
        raise LostProcess(
            "another process of this run has died or cannot be reached; "
            "go on from the last checkpoint with `jaxes resume`"
        ) from error


def _broadcast(contents: bytes) -> bytes:
    framed = len(contents).to_bytes(8, "little") + contents
    first = _broadcast_exactly(framed[:_FIRST_PART], _FIRST_PART)
    end = 8 + int.from_bytes(first[:8], "little")
    # Each size is compiled apart, so sizes are powers of two.
    rest = (
        _broadcast_exactly(framed[_FIRST_PART:], 1 << end.bit_length())
        if end > _FIRST_PART
        else b""
    )
    return (first + rest)[8:end]


def _broadcast_exactly(part: bytes, size: int) -> bytes:
    words = np.frombuffer(part.ljust(size, b"\0"), np.uint32)
    with noticing_losses():
        return np.asarray(multihost_utils.broadcast_one_to_all(words), np.uint32).tobytes()
