"""Columns in PyArrow's plain types."""

from typing import Any

import pyarrow as pa


def is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(cells: Any) -> Any:
    """A column without its dictionary, and with any text in PyArrow's plain type."""
    if not pa.types.is_dictionary(cells.type):
        return cells.cast(pa.string()) if is_text(cells.type) else cells
    parts = [decoded(x.dictionary).take(x.indices) for x in getattr(cells, "chunks", [cells])]
    return pa.chunked_array(parts, pa.string() if is_text(cells.type) else cells.type.value_type)


def as_arrow(column: Any) -> Any:
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        column = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column)
    return decoded(column)
