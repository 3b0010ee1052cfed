"""The short way for one model held in plain vectors, which is what hot loops pass."""

import functools
from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from .._inputs.adapters import plain_arrays
from .._inputs.blocks import Array
from .._inputs.job import ONE_COLUMN, ONE_NUMBER, Layout
from .._kernels.accumulate import accumulate_kernel
from .._kernels.compiling import Kernel
from .._kernels.variant import Omit, Variant, encoding_of, is_readable
from .tiles import TILE
from .units import SHARED_FROM, add_block

_NDARRAY = np.ndarray
_REMEMBERED = 256
# What `_kernel` has returned, by `full` and `omit`. A plain dict is the quicker to ask.
_small_calls: list[dict[Omit, dict[Any, Callable[..., int]]]] = [
    {omit: {} for omit in get_args(Omit)} for _ in range(2)
]


def add_vectors(
    before: Array | None, after: Array, inputs: Any, full: bool, omit: Omit
) -> Layout | None:
    """Write to `after` a single state with the rows added, and return the layout of the result.

    `inputs` are the target, the predictions, and the weights or None.
    For other input, or if anything is not finite, it returns None and leaves `after` in any
    condition. `driver.accumulate` then does the job or names the fault.
    """
    true, pred, weight = inputs
    if type(true) is _NDARRAY and type(pred) is _NDARRAY:
        # The commonest calls do nothing else: each step here is a twentieth of their time.
        key: Any = true.dtype, true.strides, pred.dtype, pred.strides
        if weight is not None:
            is_alike = type(weight) is _NDARRAY and weight.shape == true.shape
            key += (weight.dtype, weight.strides) if is_alike else (None,)
        call = _small_calls[full][omit].get(key)
        if call and len(true) == len(pred) < SHARED_FROM >> full:
            status = call(None, before, after, true, pred, weight, None, None, None)
            return ONE_NUMBER if status > 0 else None
        if true.shape[1:] > (1,):
            return None

    if (vectors := plain_arrays(inputs[:2] if weight is None else inputs)) is None:
        return None
    storage: list[Any] = []
    columns = 0
    for position, array in enumerate(vectors):
        if array.shape[1:] == (1,):
            vectors[position] = array = array[:, 0]
            columns += position < 2
        if array.ndim != 1 or len(array) != len(vectors[0]):
            return None
        storage += array.dtype, array.strides
    if len(vectors[0]) > TILE or (found := _kernel(full, omit, *storage)) is None:
        return None
    arrays = (*vectors, None, None, None, None)[:6]
    if not add_block(*found, before, after, arrays):
        return None
    return ONE_COLUMN if columns == 2 else ONE_NUMBER


@functools.lru_cache(maxsize=_REMEMBERED)
def _kernel(full: bool, omit: Omit, *storage: Any) -> tuple[Kernel, Variant] | None:
    """The kernel for each input's dtype and strides, or None if one needs converting."""
    encodings: list[Any] = [None, None, None]
    for position, (dtype, strides) in enumerate(zip(storage[::2], storage[1::2], strict=True)):
        if not is_readable(dtype):
            return None
        encodings[position] = encoding_of(dtype, strides[0])
    variant = Variant(encodings[0], encodings[1], encodings[2], full, omit)
    kernel = accumulate_kernel(variant)
    if len(calls := _small_calls[full][omit]) < _REMEMBERED:
        calls[storage] = kernel.call
    return kernel, variant
