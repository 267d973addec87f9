"""What jaxes calls of `cuda.bindings.driver`, with an H100's limits."""

import re

from cuda.bindings import driver

LIMITS = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 232_448,
    "MULTIPROCESSOR_COUNT": 132,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
}
FREE_BYTES = 20 * 2**30  # what XLA's pool leaves


class MockDriver:
    CUdevice_attribute, CUlimit = driver.CUdevice_attribute, driver.CUlimit
    CUfunction_attribute = driver.CUfunction_attribute

    def __init__(self):
        self.loads, self.open = 0, []

    def fail(self, name, status, after):
        works, calls = getattr(self, name), iter(range(after))
        setattr(self, name, lambda *x: (status, None) if next(calls, -1) < 0 else works(*x))

    def _opened(self, kind, *values):
        self.open.append(kind)
        return (0, *values)

    def _closed(self, kind):
        assert self.open.pop() == kind
        return (0,)

    def cuDeviceGet(self, number):
        return 0, number

    def cuDevicePrimaryCtxRetain(self, card):
        return self._opened("retained", card)

    def cuDevicePrimaryCtxRelease(self, card):
        return self._closed("retained")

    def cuCtxPushCurrent(self, context):
        return self._opened("current")

    def cuCtxPopCurrent(self):
        return self._closed("current")

    def cuModuleLoadData(self, ptx):
        self.loads += 1
        return self._opened("module", ptx.decode())

    def cuModuleUnload(self, module):
        return self._closed("module")

    def cuModuleGetFunction(self, module, name):
        assert f".entry {name.decode()}(" in module
        return 0, module

    def cuFuncGetAttribute(self, attribute, ptx):
        return 0, sum(map(int, re.findall(r"__local_depot\d+\[(\d+)\]", ptx)))

    def cuDeviceGetAttribute(self, attribute, card):
        return 0, LIMITS[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuMemGetInfo(self):
        return 0, FREE_BYTES, 4 * FREE_BYTES

    def cuCtxGetLimit(self, limit):
        return 0, 1024
