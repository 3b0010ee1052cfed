"""Read any producer of the Arrow PyCapsule interface, such as PyArrow or Polars, in place.

The structures are those of Arrow's C data and C stream interfaces.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from .blocks import Array, Block, not_real_numbers
from .sources import Index, InMemory, Joined, Sliced, Source

_DTYPES = {
    code.encode(): np.dtype(numpy_code)
    for code, numpy_code in zip("cCsSiIlLefg", "bBhHiIqQefd", strict=True)
}
_BOOL, _NULL, _STRUCT = b"b", b"n", b"+s"
_BYTE = np.dtype(np.uint8)
_TEXT = (b"u", b"U", b"vu", b"z", b"Z", b"vz")


# One type serves buffers of all lengths, because ctypes would build a class for each.
_Memory: Any = ctypes.c_char * 2**60
_RELEASE = ctypes.CFUNCTYPE(None, c_void_p)


class _Schema(ctypes.Structure):
    pass


class _Array(ctypes.Structure):
    pass


_Schema._fields_ = [
    ("format", c_char_p),
    ("name", c_char_p),
    ("metadata", c_void_p),
    ("flags", c_int64),
    ("n_children", c_int64),
    ("children", POINTER(POINTER(_Schema))),
    ("dictionary", c_void_p),
    ("release", _RELEASE),
    ("private_data", c_void_p),
]
_Array._fields_ = [
    ("length", c_int64),
    ("null_count", c_int64),
    ("offset", c_int64),
    ("n_buffers", c_int64),
    ("n_children", c_int64),
    ("buffers", POINTER(c_void_p)),
    ("children", POINTER(POINTER(_Array))),
    ("dictionary", c_void_p),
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

    def __init__(self, struct: _Schema | _Array) -> None:
        self.struct, self.address = struct, ctypes.addressof(struct)

    def __del__(self) -> None:
        if self.struct.release:
            self.struct.release(self.address)


# A private prototype: setting types on `ctypes.pythonapi`'s own would change them for everyone.
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def read_columns(producer: Any, name: str) -> tuple[list[str] | None, list[Array | Source]]:
    """The column names of a table, or None for a lone array, and the columns."""
    schema, batches, owner = _import(producer, name)
    if schema.format != _STRUCT:
        code = _checked_format(schema, name)
        return None, [_join([_chunk(code, batch, 0, batch.length, owner) for batch in batches])]

    if any(batch.null_count and batch.buffers[0] for batch in batches):
        raise ValueError(f"{name} is a struct array with null rows; flatten it into a table")
    names, columns = [], []
    spans = [(batch.children, batch.offset, batch.length) for batch in batches]
    for position, pointer in enumerate(schema.children[: schema.n_children]):
        field = pointer.contents
        names.append((field.name or b"").decode())
        code = _checked_format(field, name)
        chunks = [
            _chunk(code, children[position].contents, skip, length, owner)
            for children, skip, length in spans
        ]
        columns.append(_join(chunks))
    return names, columns


def _import(producer: Any, name: str) -> tuple[Any, list[Any], object]:
    """The schema, the batches, and an object that keeps both alive."""
    if not hasattr(producer, "__arrow_c_stream__"):
        capsules = producer.__arrow_c_array__()
        schema = _Schema.from_address(_capsule_pointer(capsules[0], b"arrow_schema"))
        return (
            schema,
            [_Array.from_address(_capsule_pointer(capsules[1], b"arrow_array"))],
            capsules,
        )

    capsule = producer.__arrow_c_stream__()
    address = _capsule_pointer(capsule, b"arrow_array_stream")
    stream = _Stream.from_address(address)

    def receive(call: Any, struct: _Schema | _Array) -> _Received:
        received = _Received(struct)
        if code := call(address, received.address):
            cause = (stream.get_last_error(address) or b"").decode(errors="replace")
            raise OSError(code, f"could not read the Arrow stream of {name}: {cause}")
        return received

    owner = [receive(stream.get_schema, _Schema())]
    while (batch := receive(stream.get_next, _Array())).struct.release:
        owner.append(batch)
    return owner[0].struct, [each.struct for each in owner[1:]], owner


def _checked_format(field: Any, name: str) -> bytes:
    code: bytes = field.format
    if not field.dictionary and (code in _DTYPES or code in (_BOOL, _NULL)):
        return code
    found = "text" if code in _TEXT else f"values of Arrow format {code.decode()!r}"
    found = "dictionary-encoded (categorical) values" if field.dictionary else found
    column = f" in column {field.name.decode()!r}" if field.name else ""
    raise not_real_numbers(name, f"{found}{column}")


def _join(chunks: list[Array | Source]) -> Array | Source:
    if len(chunks) == 1:
        return chunks[0]
    return Joined([each if isinstance(each, Source) else InMemory(Block(each)) for each in chunks])


def _chunk(code: bytes, array: Any, skip: int, length: int, owner: object) -> Array | Source:
    if code == _NULL or length == 0:
        return np.broadcast_to(np.nan, length)
    start = array.offset + skip
    validity, data = array.buffers[:2]
    values = None
    if code != _BOOL:
        dtype = _DTYPES[code]
        values = _memory(data + start * dtype.itemsize, length, dtype, owner)
    has_nulls = validity and array.null_count
    if values is not None and not has_nulls:
        return values

    def bits(address: int, span: slice) -> Array:
        first, count = start + span.start, span.stop - span.start
        packed = _memory(address + first // 8, (first % 8 + count + 7) // 8, _BYTE, owner)
        return np.unpackbits(packed, bitorder="little")[first % 8 :][:count].view(np.bool_)

    def fetch(index: Index) -> Block:
        return Block(
            bits(data, *index) if values is None else values[index],
            ~bits(validity, *index) if has_nulls else None,
        )

    return Sliced((length,), fetch)


def _memory(address: int, count: int, dtype: np.dtype[Any], owner: object) -> Array:
    buffer = _Memory.from_address(address)
    buffer.owner = owner
    return np.frombuffer(buffer, dtype, count)
