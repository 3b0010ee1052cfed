"""Find the plain `ndarray` in a container, where that loses nothing. Plans take only those."""

import sys
from typing import Any

import numpy as np

from .._core.variant import BFLOAT16
from . import lists
from .blocks import Array
from .containers import Kind, kind_of, labels_along
from .labels import plainly_equal
from .small_frames import ARROW_FLOATS, small_matrix

_DLPACK_CPU = 1
_POLARS_NUMBERS = ("Float64", "Float32", "Int64", "Int32", "UInt32")


def plain_array(data: Any) -> Array | None:
    """A tensor, a short list or the like as an `ndarray`, if that loses nothing; else None."""
    if type(data) is list and len(data) < lists.LIST_BLOCK:
        return np.array(data) if set(map(type, data)) == {float} else None
    if (kind := kind_of(data)) is Kind.TENSOR:
        try:
            return tensor_array(data, "")
        except TypeError:
            return None  # `as_source` raises it again, with the argument's name.
    if kind is Kind.POLARS_SERIES and data.n_chunks() == 1 and not data.null_count():
        return data.to_numpy() if str(data.dtype) in _POLARS_NUMBERS else None
    if kind is Kind.ARROW and type(data).__module__ == "pyarrow.lib" and hasattr(data, "type"):
        is_whole = getattr(data, "num_chunks", 1) == 1 and len(data) and not data.null_count
        if is_whole and str(data.type) in ARROW_FLOATS:
            # `to_numpy` would import pandas.
            return np.from_dlpack(data.chunk(0) if hasattr(data, "chunk") else data)
    return on_host(data) if kind is Kind.BUFFER else None


def plain_arrays(*inputs: Any) -> list[Any] | None:
    """`plain_array` of each but None. Series count too, if their labels leave nothing to check."""
    arrays, index = list(inputs), None
    for position, data in enumerate(inputs):
        if type(data) is np.ndarray or (data is None and position > 1):
            continue
        if kind_of(data) is Kind.PANDAS_SERIES:
            if index is not None and not plainly_equal(index, data.index):
                return None
            arrays[position], index = data.values, data.index
        else:
            arrays[position] = plain_array(data)
        if type(arrays[position]) is not np.ndarray:
            return None
    return arrays


def named_columns(true: Any, pred: Any, weight: Any, kind: Kind) -> tuple[Any, ...] | None:
    """`plain_arrays`, and the names of models that are a frame's columns or a mapping."""
    if kind is Kind.PANDAS_FRAME:
        labels = [labels_along(each, 0) for each in (true, weight)]
        is_paired = all(each is None or plainly_equal(each, pred.index) for each in labels)
        matrix = only_block(pred) if is_paired else None
        found = None if matrix is None else (matrix, pred.columns)
    else:
        found = small_matrix(pred, kind)
    arrays = found and plain_arrays(true, found[0], weight)
    return (*arrays, found[1]) if found and arrays and arrays[0].ndim == 1 else None


def on_host(data: Any) -> Array | None:
    """A buffer as an array, or None if it lies on another device."""
    if not hasattr(data, "__dlpack_device__"):
        return np.asarray(data)
    try:
        return np.asarray(data) if data.__dlpack_device__()[0] == _DLPACK_CPU else None
    except BufferError, RuntimeError:  # Sharded, or on a device that DLPack has no name for.
        return None


def tensor_array(tensor: Any, name: str) -> Array:
    tensor, torch = tensor.detach(), sys.modules.get("torch")
    try:
        if torch is not None and tensor.dtype is torch.bfloat16:
            # NumPy cannot receive bfloat16.
            return np.asarray(tensor.view(torch.int16).numpy()).view(BFLOAT16)
        return np.asarray(tensor.numpy())
    except (RuntimeError, TypeError) as error:
        raise TypeError(f"{name} must be a plain, dense tensor that holds data: {error}") from error


def only_block(frame: Any) -> Array | None:
    """Nothing public tells whether `to_numpy` would copy."""
    blocks = getattr(getattr(frame, "_mgr", None), "blocks", [])
    return frame.to_numpy() if len(blocks) == 1 and isinstance(blocks[0].dtype, np.dtype) else None
