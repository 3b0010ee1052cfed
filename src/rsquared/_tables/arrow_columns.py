"""Columns in PyArrow's plain types."""

from typing import Any

import numpy as np
import pyarrow as pa

from .._inputs.blocks import Array


def is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(cells: Any) -> Any:
    """A column without its dictionary, and with any text in PyArrow's plain type."""
    if not pa.types.is_dictionary(cells.type):
        return cells.cast(pa.string()) if is_text(cells.type) else cells
    parts = [decoded(x.dictionary).take(x.indices) for x in getattr(cells, "chunks", [cells])]
    return pa.chunked_array(parts, pa.string() if is_text(cells.type) else cells.type.value_type)


def as_arrow(column: Any, name: str) -> Any:
    """A column of a join, in a type that PyArrow can compare. NaN is null in a list of text."""
    try:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            convert = getattr(column, "to_arrow", lambda: pa.array(column, from_pandas=True))
            column = convert()
        column, problem = decoded(column), None
        kind = column.type
        if kind == pa.binary_view() or getattr(kind, "extension_name", "") == "arrow.uuid":
            column = column.cast(getattr(kind, "storage_type", kind)).cast(pa.binary())
        elif pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
            problem = f"it holds {kind}"
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError) as error:
        problem = str(error)
    if problem:
        raise TypeError(
            f"with on=, column {name!r} must hold plain numbers, text, dates or categories of "
            f"those; convert it, as with .astype(str) ({problem:.100})"
        )
    return column


def as_floats(cells: Any) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False))


def parsed(cells: Any, kind: Any, name: str) -> Any:
    """A key in the type that it has in another table."""
    if cells.type == kind:
        return cells
    problem = f"the key {name!r} holds {cells.type} and {kind}, which cannot be matched"
    are_times = [pa.types.is_temporal(each) for each in (cells.type, kind)]
    try:
        cast = cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ValueError(f"{problem}: {error}") from None
    if any(are_times) and not (
        is_text(cells.type) or is_text(kind) or pa.types.is_null(cells.type)
    ):
        zones = {getattr(each, "tz", None) is None for each in (cells.type, kind)}
        if not all(are_times) or len(zones) > 1 or not cast.cast(cells.type).equals(cells):
            raise ValueError(problem)
    return cast
