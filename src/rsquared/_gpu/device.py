"""One GPU, through CUDA's driver: a stream, memory and launches."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._codegen.cuda import machine_code
from .._engine.team import flattened
from .._extras import require
from .._inputs.blocks import Array

_KEPT_BYTES = 2**25  # between calls, since asking the driver takes as long as reading a gigabyte


@functools.cache
def _driver() -> Any:
    return require("cuda.bindings.driver", "cuda13")


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_driver(), name)(*arguments)
    if status:
        is_memory = status == _driver().CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise (MemoryError if is_memory else RuntimeError)(f"{name} failed with {status.name}")
    return results[0] if results else None


class Device:
    """It works in the context that PyTorch, CuPy and JAX use, on a stream of its own."""

    def __init__(self, number: int) -> None:
        driver = _driver()
        _call("cuInit", 0)
        device, attribute = _call("cuDeviceGet", number), driver.CUdevice_attribute
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        self._capability = (
            _call(
                "cuDeviceGetAttribute",
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                device,
            ),
            _call(
                "cuDeviceGetAttribute",
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                device,
            ),
        )
        self._functions: dict[Any, Any] = {}
        pool = driver.CUmemPoolProps()
        pool.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        pool.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        pool.location.id = number
        with self.in_use():
            self.stream = _call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
            self.pool = _call("cuMemPoolCreate", pool)
            threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            _call("cuMemPoolSetAttribute", self.pool, threshold, driver.cuuint64_t(_KEPT_BYTES))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """The thread's own current device comes back afterwards."""
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")

    @contextlib.contextmanager
    def memory(self, size: int, *, zeroed: bool = False) -> Iterator[int]:
        """Leaving waits for the stream, so that no kernel outlives the arrays that it reads."""
        address = _call("cuMemAllocFromPoolAsync", size, self.pool, self.stream)
        try:
            if zeroed:
                _call("cuMemsetD8Async", address, 0, size, self.stream)
            yield int(address)
        finally:
            _call("cuMemFreeAsync", address, self.stream)
            _call("cuStreamSynchronize", self.stream)

    def launch(self, kernel: Any, given: Any) -> None:
        """With a thread for each slot and column of `given.deal`."""
        if (function := self._functions.get(key := (type(kernel), kernel))) is None:
            cubin, name = machine_code(kernel, self._capability)
            function = _call("cuModuleGetFunction", _call("cuModuleLoadData", cubin), name.encode())
            self._functions[key] = function
        words, deal = np.array(flattened(given, []), np.int64), given.deal
        arguments = words.ctypes.data + np.arange(0, words.nbytes, 8)
        grid = deal.tiles * deal.outers * deal.segments, 1, 1, deal.tile_columns * deal.slots, 1, 1
        _call("cuLaunchKernel", function, *grid, 0, self.stream, arguments.ctypes.data, 0)

    def copy_to(self, array: Array, address: int) -> None:
        """It is complete once the memory is left."""
        _call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self.stream)


device_numbered = functools.cache(Device)
