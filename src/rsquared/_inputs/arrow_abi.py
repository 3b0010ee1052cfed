"""Arrow's C data, C stream and PyCapsule interfaces, which any Arrow library exports."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from .blocks import Array

# One type serves buffers of all lengths, because ctypes would build a class for each.
_Memory: Any = ctypes.c_char * 2**60
_RELEASE = ctypes.CFUNCTYPE(None, c_void_p)


class ArrowSchema(ctypes.Structure):
    pass


class ArrowArray(ctypes.Structure):
    pass


ArrowSchema._fields_ = [
    ("format", c_char_p),
    ("name", c_char_p),
    ("metadata", c_void_p),
    ("flags", c_int64),
    ("n_children", c_int64),
    ("children", POINTER(POINTER(ArrowSchema))),
    ("dictionary", POINTER(ArrowSchema)),
    ("release", _RELEASE),
    ("private_data", c_void_p),
]
ArrowArray._fields_ = [
    ("length", c_int64),
    ("null_count", c_int64),
    ("offset", c_int64),
    ("n_buffers", c_int64),
    ("n_children", c_int64),
    ("buffers", POINTER(c_void_p)),
    ("children", POINTER(POINTER(ArrowArray))),
    ("dictionary", POINTER(ArrowArray)),
    ("release", _RELEASE),
    ("private_data", c_void_p),
]


class _Stream(ctypes.Structure):
    _fields_ = (
        ("get_schema", ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_next", ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_last_error", ctypes.CFUNCTYPE(c_char_p, c_void_p)),
    )


class _Received:
    """A structure that a stream has filled in, and that its consumer must release."""

    def __init__(self, struct: ArrowSchema | ArrowArray) -> None:
        self.struct, self.address = struct, ctypes.addressof(struct)

    def __del__(self) -> None:
        if self.struct.release:
            self.struct.release(self.address)


# A private prototype: setting types on `ctypes.pythonapi`'s own would change them for everyone.
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def receive_all(producer: Any, name: str) -> tuple[Any, list[Any], object]:
    """The schema, the batches, and an object that keeps both alive."""
    if not hasattr(producer, "__arrow_c_stream__"):
        capsules = producer.__arrow_c_array__()
        schema = ArrowSchema.from_address(_capsule_pointer(capsules[0], b"arrow_schema"))
        return (
            schema,
            [ArrowArray.from_address(_capsule_pointer(capsules[1], b"arrow_array"))],
            capsules,
        )

    capsule = producer.__arrow_c_stream__()
    address = _capsule_pointer(capsule, b"arrow_array_stream")
    stream = _Stream.from_address(address)

    def receive(call: Any, struct: ArrowSchema | ArrowArray) -> _Received:
        received = _Received(struct)
        if code := call(address, received.address):
            cause = (stream.get_last_error(address) or b"").decode(errors="replace")
            raise OSError(code, f"could not read the Arrow stream of {name}: {cause}")
        return received

    owner = [receive(stream.get_schema, ArrowSchema())]
    while (batch := receive(stream.get_next, ArrowArray())).struct.release:
        owner.append(batch)
    return owner[0].struct, [each.struct for each in owner[1:]], owner


def memory(address: int, count: int, dtype: Any, owner: object) -> Array:
    """An array over memory that stays valid while `owner` lives."""
    buffer = _Memory.from_address(address)
    buffer.owner = owner
    return np.frombuffer(buffer, dtype, count)


def children(parent: Any) -> Array:
    """The address of each child of a schema or an array."""
    table = ctypes.cast(parent.children, c_void_p).value or 0
    return memory(table, parent.n_children, np.int64, parent)


def items_at(addresses: Array, dtype: np.dtype[Any]) -> Array:
    """The item at each address, far faster than ctypes reads them."""
    if not len(addresses):
        return np.empty(0, dtype)
    first, last = addresses.item(addresses.argmin()), addresses.item(addresses.argmax())
    span = memory(first, last - first + dtype.itemsize, np.uint8, None)
    found: Array = np.ndarray(last - first + 1, dtype, span, strides=(1,))[addresses - first]
    return found


def words(addresses: Array, offset: int = 0) -> Array:
    """The 64-bit word at `offset` from each address."""
    return items_at(addresses + offset, np.dtype(np.int64))


def strings(addresses: Array) -> list[bytes | None]:
    return list(ctypes.cast(addresses.ctypes.data, POINTER(c_char_p))[: len(addresses)])


def metadata(address: int | None) -> dict[bytes, bytes]:
    """A schema's metadata: the number of pairs, then each key and value after its length."""
    if not address:
        return {}
    texts, position = [], address + 4
    for _ in range(2 * ctypes.c_int32.from_address(address).value):
        length = ctypes.c_int32.from_address(position).value
        texts.append(ctypes.string_at(position + 4, length))
        position += 4 + length
    return dict(zip(texts[::2], texts[1::2], strict=True))
