"""Read Arrow arrays and tables, such as those of PyArrow and Polars, where they lie."""

from typing import Any

import numpy as np

from .arrow_abi import (
    ArrowArray,
    ArrowSchema,
    children,
    memory,
    metadata,
    receive_all,
    strings,
    words,
)
from .blocks import Array, Block, as_float64, not_real_numbers
from .sources import Index, InMemory, Joined, Sliced, Source, Stacked

DTYPES = {
    code.encode(): np.dtype(numpy_code)
    for code, numpy_code in zip("cCsSiIlLefg", "bBhHiIqQefd", strict=True)
}
BOOL, NULL, _STRUCT = b"b", b"n", b"+s"
_EXTENSION = b"ARROW:extension:name"
# What to call other formats, by how they begin.
_REFUSED = {
    "text": (b"u", b"U", b"vu", b"z", b"Z", b"vz"),
    "dates or durations; convert them to integers in one unit": (b"t",),
    "decimals; cast them to floats": (b"d:",),
    "nested values; put each in a column of its own": (b"+",),
    "128-bit integers; cast them to 64 bits": (b"_pl",),
}


def from_arrow(producer: Any, name: str) -> Source:
    schema, batches, owner = receive_all(producer, name)
    if schema.format != _STRUCT:
        code = _checked_format(schema, name)
        column = _join([_chunk(code, batch, 0, batch.length, owner) for batch in batches])
        return column if isinstance(column, Source) else InMemory(Block(column))

    if schema.n_children == 0:
        raise ValueError(f"{name} is empty: expected at least one column")
    if any(batch.null_count and batch.buffers[0] for batch in batches):
        raise ValueError(f"{name} is a struct array with null rows; flatten it into a table")
    batches = [batch for batch in batches if batch.length]
    table = _plain_table(schema, batches, owner) or _any_table(schema, batches, owner, name)
    names = strings(words(children(schema), ArrowSchema.name.offset))
    table.labels = {1: [(each or b"").decode() for each in names]}
    return table


def _plain_table(schema: Any, batches: list[Any], owner: object) -> Source | None:
    """A table of one dtype without nulls, found with no Python step for each column."""
    fields = children(schema)
    code, *others = set(strings(words(fields, ArrowSchema.format.offset)))
    if others or code not in DTYPES or words(fields, ArrowSchema.dictionary.offset).any():
        return None
    notes = words(fields, ArrowSchema.metadata.offset)
    if any(_EXTENSION in metadata(int(address)) for address in notes[notes != 0]):
        return None
    dtype, parts = DTYPES[code], []
    for batch in batches:
        columns = children(batch)
        if words(columns, ArrowArray.null_count.offset).any():
            return None
        data = words(words(columns, ArrowArray.buffers.offset), offset=8)
        data += (words(columns, ArrowArray.offset.offset) + batch.offset) * dtype.itemsize
        parts.append(Stacked(_Columns(data, batch.length, dtype, owner), 1, data).simplest())
    return Joined(parts) if parts else None


class _Columns:
    """The arrays at some addresses, each made only when it is asked for."""

    def __init__(self, addresses: Array, length: int, dtype: Any, owner: object) -> None:
        self._addresses, self._rest = addresses, (length, dtype, owner)

    def __getitem__(self, position: int) -> Array:
        return memory(int(self._addresses[position]), *self._rest)


def _any_table(schema: Any, batches: list[Any], owner: object, name: str) -> Source:
    columns = []
    for position, field in enumerate(schema.children[: schema.n_children]):
        own = (field.contents.name or b"").decode()
        code = _checked_format(field.contents, f"{name}[{own!r}]")
        chunks = [
            _chunk(code, batch.children[position].contents, batch.offset, batch.length, owner)
            for batch in batches
        ]
        columns.append(_join(chunks))
    return Stacked(columns, axis=1)


def extension_of(field: Any) -> str | None:
    """What to call the values of an extension type, whose storage does not say what they mean."""
    name = metadata(field.metadata).get(_EXTENSION)
    return f"values of the extension type {name.decode(errors='replace')!r}" if name else None


def _checked_format(field: Any, name: str) -> bytes:
    code: bytes = field.format
    if field.dictionary:
        found = "dictionary-encoded (categorical) values"
    elif extension := extension_of(field):
        found = extension
    elif code in DTYPES or code in (BOOL, NULL):
        return code
    else:
        kinds = (kind for kind, starts in _REFUSED.items() if code.startswith(starts))
        found = next(kinds, f"values of Arrow format {code.decode()!r}")
    raise not_real_numbers(name, found)


def _join(chunks: list[Array | Source]) -> Array | Source:
    if len(chunks) == 1:
        return chunks[0]
    return Joined([each if isinstance(each, Source) else InMemory(Block(each)) for each in chunks])


def whole_chunk(code: bytes, array: Any, owner: object) -> Array:
    """An array's values as floats, with NaN for its nulls."""
    chunk = _chunk(code, array, 0, array.length, owner)
    return as_float64(chunk.read((slice(0, array.length),))) if isinstance(chunk, Source) else chunk


def _chunk(code: bytes, array: Any, skip: int, length: int, owner: object) -> Array | Source:
    if code == NULL or length == 0:
        return np.broadcast_to(np.nan, length)
    start = array.offset + skip
    validity, data = array.buffers[:2]
    values = None
    if code != BOOL:
        dtype = DTYPES[code]
        values = memory(data + start * dtype.itemsize, length, dtype, owner)
    has_nulls = validity and array.null_count
    if values is not None and not has_nulls:
        return values

    def bits(address: int, span: slice) -> Array:
        first, count = start + span.start, span.stop - span.start
        packed = memory(address + first // 8, (first % 8 + count + 7) // 8, np.uint8, owner)
        return np.unpackbits(packed, bitorder="little")[first % 8 :][:count].view(np.bool_)

    def fetch(index: Index) -> Block:
        return Block(
            bits(data, *index) if values is None else values[index],
            ~bits(validity, *index) if has_nulls else None,
        )

    return Sliced((length,), fetch)
