"""Copy a small frame or mapping into one matrix, which is quicker than finding its columns."""

from typing import Any

import numpy as np

from .alike import addresses_if_alike
from .blocks import Array
from .containers import Kind

_MOST_VALUES = 2**17
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def small_matrix(data: Any, kind: Kind) -> tuple[Array, Any] | None:
    """Its floats shaped `(rows, columns)`, with NaN for nulls, and the columns' names; or None."""
    if kind is Kind.MAPPING:
        first = next(iter(columns := data.values()), None)
        if type(first) is not np.ndarray or first.ndim != 1 or first.dtype not in _FLOATS:
            return None
        if not _is_small(len(first), len(data)) or addresses_if_alike(columns) is None:
            return None
        return np.concatenate(list(columns)).reshape(len(data), -1).T, tuple(data)
    if kind is Kind.POLARS_FRAME and _is_small(*data.shape):
        first, *_ = types = data.dtypes
        is_plain = first.is_float() and len(set(map(type, types))) == 1
        return (data.to_numpy(), data.columns) if is_plain else None
    if kind is Kind.ARROW and hasattr(data, "to_batches") and _is_small(*data.shape):
        first, *_ = types = (schema := data.schema).types
        if str(first) in ("double", "float") and types.count(first) == len(types):
            (batch,) = data.combine_chunks().to_batches()
            return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy(), schema.names
    return None


def _is_small(rows: int, columns: int) -> bool:
    return 0 < rows * columns <= _MOST_VALUES
