"""Ask NVIDIA's driver whether each GPU can run a kernel, before a program comes to rely on it."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import jax

from jaxes.compiler.failure import FuseError


def try_loading(ptx: str, shared_bytes: int) -> None:
    """Raises `FuseError` unless every GPU of this process can load the kernel and hold its frame.

    The driver compiles the PTX here and caches the result, so XLA's own load is quick.
    """
    try:
        driver = importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise FuseError("GPU kernels need cuda-bindings, which comes with jaxes[cuda]") from None
    for device in jax.local_devices():
        card = _checked(driver.cuDeviceGet(device.local_hardware_id))
        with _context(driver, card):
            module = _checked(driver.cuModuleLoadData(ptx.encode() + b"\0"))
            try:
                kernel = _checked(driver.cuModuleGetFunction(module, b"kernel"))
                _check_room(driver, card, kernel, shared_bytes)
            finally:
                driver.cuModuleUnload(module)


def _check_room(driver: Any, card: Any, kernel: Any, shared_bytes: int) -> None:
    def limit(name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_checked(driver.cuDeviceGetAttribute(attribute, card)))

    if shared_bytes > limit("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"):
        raise FuseError(f"this GPU has less than the kernel's {shared_bytes:,} bytes of shared memory")
    local_size = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
    frame = _checked(driver.cuFuncGetAttribute(local_size, kernel))
    # The driver reserves a frame for every thread that the card can hold, outside XLA's pool.
    threads = limit("MULTIPROCESSOR_COUNT") * limit("MAX_THREADS_PER_MULTIPROCESSOR")
    free = _checked(driver.cuMemGetInfo())
    reserved = _checked(driver.cuCtxGetLimit(driver.CUlimit.CU_LIMIT_STACK_SIZE))
    room = min(_LARGEST_FRAME, reserved + int(_SHARE_FOR_FRAMES * free) // threads)
    if frame > room:
        raise FuseError(
            f"the kernel's frame is {frame:,} bytes for each thread, and this GPU has room for "
            f"{room:,}"
        )


_LARGEST_FRAME = 2**19  # CUDA's own limit
_SHARE_FOR_FRAMES = 0.75  # of the free memory; XLA's libraries and its other kernels need some too


@contextlib.contextmanager
def _context(driver: Any, card: Any) -> Iterator[None]:
    """The card's primary context, which is the one that XLA uses."""
    _checked(driver.cuCtxPushCurrent(_checked(driver.cuDevicePrimaryCtxRetain(card))))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()
        driver.cuDevicePrimaryCtxRelease(card)


def _checked(answer: tuple[Any, ...]) -> Any:
    status, *values = answer
    if status:
        raise FuseError(f"the CUDA driver refused the kernel with {status.name}")
    return values[0] if values else None
