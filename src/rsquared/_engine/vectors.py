"""The short way for one model held in plain vectors, which is what hot loops pass."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._inputs.adapters import plain_array
from .._inputs.blocks import Array
from .._inputs.job import ONE_COLUMN, ONE_NUMBER, Layout
from .._kernels.accumulate import accumulate_kernel
from .._kernels.compiling import Kernel
from .._kernels.variant import Variant, encoding_of, is_readable
from .tiles import TILE
from .units import SHARED_FROM, add_block

_NDARRAY = np.ndarray
_REMEMBERED = 256
# What `_kernel` has returned, by `full` and `omit`. A plain dict is the quicker to ask.
_small_calls: list[list[dict[Any, Callable[..., int]]]] = [[{}, {}], [{}, {}]]


def add_vectors(
    state: Array, true: Any, pred: Any, weight: Any, full: bool, omit: bool
) -> Layout | None:
    """Add the rows to a single state, in place, and return the layout of the result.

    For other input, or if anything is not finite, it returns None and leaves `state` in any
    condition. `driver.accumulate` then does the job or names the fault.
    """
    if type(true) is _NDARRAY and type(pred) is _NDARRAY and weight is None:
        # The commonest call does nothing else: each step here is a twentieth of its time.
        call = _small_calls[full][omit].get((true.dtype, true.strides, pred.dtype, pred.strides))
        if call and len(true) == len(pred) < SHARED_FROM:
            return ONE_NUMBER if call(None, state, true, pred, None, None, None, None) > 0 else None

    vectors: list[Any] = []
    storage: list[Any] = []
    columns = 0
    for data in (true, pred) if weight is None else (true, pred, weight):
        array = data if type(data) is _NDARRAY else plain_array(data)
        if array is not None and array.shape[1:] == (1,):
            array, columns = array[:, 0], columns + (len(vectors) < 2)
        if array is None or array.ndim != 1 or (vectors and len(array) != len(vectors[0])):
            return None
        vectors.append(array)
        storage += array.dtype, array.strides
    if len(vectors[0]) > TILE or (kernel := _kernel(full, omit, *storage)) is None:
        return None
    arrays = (*vectors, None, None, None, None)[:6]
    if not add_block(kernel, state, arrays, full=full, across=False, fresh=False):
        return None
    return ONE_COLUMN if columns == 2 else ONE_NUMBER


@functools.lru_cache(maxsize=_REMEMBERED)
def _kernel(full: bool, omit: bool, *storage: Any) -> Kernel | None:
    """The kernel for each input's dtype and strides, or None if one needs converting."""
    encodings: list[Any] = [None, None, None]
    for position, (dtype, strides) in enumerate(zip(storage[::2], storage[1::2], strict=True)):
        if not is_readable(dtype):
            return None
        encodings[position] = encoding_of(dtype, strides[0])
    kernel = accumulate_kernel(Variant(encodings[0], encodings[1], encodings[2], full, omit))
    if len(calls := _small_calls[full][omit]) < _REMEMBERED:
        calls[storage] = kernel.call
    return kernel
