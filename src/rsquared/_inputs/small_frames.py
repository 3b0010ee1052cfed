"""Copy a small frame or mapping into one matrix, which is quicker than finding its columns."""

from typing import Any

import numpy as np

from .alike import addresses_if_alike
from .blocks import Array
from .containers import Kind

# Finding a frame's column takes longer than finding an array.
_MOST_IN_MAPPING, _MOST_IN_FRAME = 2**18, 2**20
ARROW_FLOATS = ("double", "float")
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def small_matrix(data: Any, kind: Kind) -> tuple[Array, Any] | None:
    """Its floats shaped `(rows, columns)`, with NaN for nulls, and the columns' names; or None."""
    if kind is Kind.MAPPING:
        first = next(iter(columns := data.values()), None)
        if type(first) is not np.ndarray or first.ndim != 1 or first.dtype not in _FLOATS:
            return None
        if (
            not 0 < first.size * len(data) <= _MOST_IN_MAPPING
            or addresses_if_alike(columns) is None
        ):
            return None
        return np.concatenate(list(columns)).reshape(len(data), -1).T, tuple(data)
    if kind is Kind.POLARS_FRAME and _is_small(*data.shape):
        first, *_ = types = data.dtypes
        is_plain = first.is_float() and len(set(map(type, types))) == 1
        return (data.to_numpy(), data.columns) if is_plain else None
    if kind is Kind.ARROW and hasattr(data, "to_batches") and _is_small(*data.shape):
        first, *_ = types = (schema := data.schema).types
        if str(first) in ARROW_FLOATS and types.count(first) == len(types):
            return arrow_matrix(data), schema.names
    return None


def arrow_matrix(table: Any) -> Array:
    """A copy of a PyArrow table that has rows and one type of floats, with NaN for nulls."""
    batches = table.to_batches() if table.column(0).num_chunks == 1 else []
    (batch,) = batches if len(batches) == 1 else table.combine_chunks().to_batches()
    matrix: Array = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    return matrix


def _is_small(rows: int, columns: int) -> bool:
    return 0 < rows * columns <= _MOST_IN_FRAME
