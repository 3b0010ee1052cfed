"""Where an array lies, by DLPack, which PyTorch, CuPy and JAX all export."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from .._core.variant import BFLOAT16
from .._inputs.arrow_abi import capsule_pointer

# By DLPack's code and bits.
_DTYPES: dict[tuple[int, int], np.dtype[Any]] = {
    **{(at, 8 * x): np.dtype(f"{kind}{x}") for at, kind in enumerate("iu") for x in (1, 2, 4, 8)},
    **{(2, 8 * x): np.dtype(f"f{x}") for x in (2, 4, 8)},
    (4, 16): BFLOAT16,
    (6, 8): np.dtype(bool),
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class DeviceArray(NamedTuple):
    """Laid along a job's models, outputs and rows, with a stride of 0 where it lacks one."""

    dtype: np.dtype[Any]
    address: int
    strides: tuple[int, ...]
    owner: object = None


def exported(data: Any, axes: tuple[int, ...], stream: int | None) -> DeviceArray | None:
    """None if no kernel reads it. The producer makes `stream` wait for its own work."""
    if hasattr(data, "detach"):
        data = data.detach().resolve_neg()
    capsule = data.__dlpack__(stream=stream)  # Left unconsumed, it frees the export with itself.
    tensor = _Tensor.from_address(capsule_pointer(capsule, b"dltensor"))
    dtype, address = _DTYPES.get((tensor.code, tensor.bits)), tensor.data + tensor.byte_offset
    if dtype is None or tensor.lanes != 1 or address % dtype.itemsize:
        return None
    strides, in_c_order = [0, 0, 0], 1
    for at in reversed(range(tensor.ndim)):
        if tensor.shape[at] > 1:
            strides[axes[at]] = dtype.itemsize * (
                tensor.strides[at] if tensor.strides else in_c_order
            )
        in_c_order *= tensor.shape[at]
    return DeviceArray(dtype, address, tuple(strides), capsule)
