"""Ask NVIDIA's driver whether each GPU can run a kernel, before a program comes to rely on it."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax

from jaxes.compiler.failure import FuseError

_LARGEST_FRAME = 2**19  # CUDA's own limit
_SHARE_FOR_FRAMES = 0.75  # of the free memory; XLA's libraries and its other kernels need some too


class Card(NamedTuple):
    major: int  # of its compute capability
    shared_bytes: int  # that one block can have


def try_loading(ptx: str) -> None:
    """Raises `FuseError` unless every GPU of this process can load the kernel and hold its frame.

    The driver compiles the PTX here and caches the result, so XLA's own load is quick.
    """
    driver = _driver()
    for card in _cards():
        with _context(card):
            module = _checked(driver.cuModuleLoadData(ptx.encode() + b"\0"))
            try:
                _check_frame(card, _checked(driver.cuModuleGetFunction(module, b"kernel")))
            finally:
                driver.cuModuleUnload(module)


def least_card() -> Card:
    """What all of this process's GPUs can do."""
    names = ("COMPUTE_CAPABILITY_MAJOR", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    return Card(*(min(_limit(card, name) for card in _cards()) for name in names))


def _check_frame(card: Any, kernel: Any) -> None:
    driver = _driver()
    local_size = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
    frame = _checked(driver.cuFuncGetAttribute(local_size, kernel))
    # The driver reserves a frame for every thread that the card can hold, outside XLA's pool.
    threads = _limit(card, "MULTIPROCESSOR_COUNT") * _limit(card, "MAX_THREADS_PER_MULTIPROCESSOR")
    reserved = _checked(driver.cuCtxGetLimit(driver.CUlimit.CU_LIMIT_STACK_SIZE))
    spare = int(_SHARE_FOR_FRAMES * _checked(driver.cuMemGetInfo())) // threads
    if frame > (room := min(_LARGEST_FRAME, reserved + spare)):
        raise FuseError(
            f"the kernel's frame is {frame:,} bytes for each thread, and this GPU has room for "
            f"{room:,}"
        )


def _driver() -> Any:
    try:
        return importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise FuseError("GPU kernels need cuda-bindings, which comes with jaxes[cuda]") from None


def _cards() -> list[Any]:
    numbers = (device.local_hardware_id for device in jax.local_devices())
    return [_checked(_driver().cuDeviceGet(number)) for number in numbers]


def _limit(card: Any, name: str) -> int:
    attribute = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_checked(_driver().cuDeviceGetAttribute(attribute, card)))


@contextlib.contextmanager
def _context(card: Any) -> Iterator[None]:
    """The card's primary context, which is the one that XLA uses."""
    driver = _driver()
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
