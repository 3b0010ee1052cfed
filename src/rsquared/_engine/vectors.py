"""The short way for one model held in plain vectors, which is what hot loops pass."""

import functools
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._kernels.accumulate import accumulate_kernel
from .._kernels.compiling import Kernel
from .._kernels.variant import Variant, encoding_of, is_readable
from .tiles import TILE
from .units import SHARED_FROM, add_block

_NDARRAY = np.ndarray


def add_vectors(state: Array, true: Any, pred: Any, weight: Any, full: bool, omit: bool) -> bool:
    """Add the rows to a single state, in place.

    For other input, or if anything is not finite, it returns false and leaves `state` in any
    condition. `driver.accumulate` then does the job or names the fault.
    """
    if type(true) is not _NDARRAY or type(pred) is not _NDARRAY:
        return False
    rows = true.size
    if rows != pred.size or rows > TILE:
        return False
    if weight is None:
        kernel = _kernel(full, omit, true.dtype, true.strides, pred.dtype, pred.strides)
    elif type(weight) is _NDARRAY and weight.size == rows:
        storage = (true.dtype, true.strides, pred.dtype, pred.strides, weight.dtype, weight.strides)
        kernel = _kernel(full, omit, *storage)
    else:
        return False
    if kernel is None:
        return False
    if rows < SHARED_FROM:
        return kernel.call(None, state, true, pred, weight, None, None, None) > 0
    arrays = (true, pred, weight, None, None, None)
    return add_block(kernel, state, rows, arrays, full=full, across=False)


@functools.lru_cache(maxsize=256)
def _kernel(full: bool, omit: bool, *storage: Any) -> Kernel | None:
    """The kernel for each input's dtype and strides, or None if they are not readable vectors."""
    encodings: list[Any] = [None, None, None]
    for position, (dtype, strides) in enumerate(zip(storage[::2], storage[1::2], strict=True)):
        if len(strides) != 1 or not is_readable(dtype):
            return None
        encodings[position] = encoding_of(dtype, strides[0])
    return accumulate_kernel(Variant._make((*encodings, full, omit, False, False)))
