"""A block of values as a kernel can read it, and conversions for dtypes that it cannot."""

import math
import numbers
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .._core.variant import BFLOAT16, DOUBLE_DOUBLE, is_readable

type Array = NDArray[Any]

MISSING_TYPES = ("NoneType", "NAType", "MaskedConstant")
_REFUSED_KINDS = {
    "c": "complex numbers",
    "S": "text",
    "U": "text",
    "T": "text",
    "M": "dates; convert them to integers in one unit",
    "m": "durations; convert them to integers in one unit",
}


class Block(NamedTuple):
    """Values, with at most one of a mask and a table of offsets."""

    values: Array
    mask: Array | None = None  # true where a value is missing
    offsets: Array | None = None  # bytes from `values` to each of several arrays just like it

    @property
    def shape(self) -> tuple[int, ...]:
        """That of all those arrays together."""
        if self.offsets is None:
            return self.values.shape
        return tuple(map(max, self.values.shape, self.offsets.shape, strict=True))


def not_real_numbers(name: str, found: str) -> TypeError:
    return TypeError(f"{name} must hold real numbers (floats, integers or bools), not {found}")


def mask_of(array: Array) -> Array | None:
    """That of NumPy's or astropy's masked arrays."""
    mask = getattr(array, "mask", None)
    return mask if isinstance(mask, np.ndarray) and mask.shape == array.shape else None


def in_place(array: Array) -> Block | None:
    """The array as a block without copying it, or None if its dtype needs converting."""
    mask = None
    if type(array) is not np.ndarray:
        array, mask = np.asarray(array), mask_of(array)
    if is_readable(array.dtype):
        return Block(array, mask)
    if array.dtype.name == "bfloat16" and array.dtype.isnative:
        return Block(array.view(BFLOAT16), mask)
    return None


def as_block(array: Array, name: str) -> Block:
    """The array as a block, converted exactly if need be."""
    if (block := in_place(array)) is not None:
        return block
    dtype, values, mask = array.dtype, np.asarray(array), mask_of(array)
    if dtype.kind == "O":
        return Block(from_objects(values if mask is None else np.where(mask, np.nan, values), name))
    if dtype.char == "g":
        return Block(_from_long_double(values, name), mask)
    if dtype.kind not in _REFUSED_KINDS and dtype.names is None and np.can_cast(dtype, np.float64):
        return Block(values.astype(np.float64), mask)  # The 8-bit floats of ml_dtypes, say.
    raise not_real_numbers(name, _REFUSED_KINDS.get(dtype.kind, f"values of dtype {dtype}"))


def gathered(block: Block) -> Block:
    """A block with offsets, copied into one array."""
    values, _, offsets = block
    if offsets is None:
        return block
    shape, axis = (2, *values.shape), int(np.argmax(offsets.shape))
    parts = [as_strided(values, shape, (each, *values.strides))[1] for each in offsets.flat]
    return Block(np.concatenate(parts, axis, dtype=values.dtype))


def as_float64(block: Block) -> NDArray[np.float64]:
    """Rounded values with NaN for the missing."""
    values = gathered(block).values
    if values.dtype == BFLOAT16:
        values = (values["bfloat16"].astype(np.uint32) << 16).view(np.float32)
    elif values.dtype == DOUBLE_DOUBLE:
        values = values["high"]
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN is no fault.
        rounded = values.astype(np.float64)
    return rounded if block.mask is None else np.where(block.mask, np.nan, rounded)


def as_pairs(block: Block) -> Array:
    """Exact values as pairs of float64, with NaN for the missing."""
    values, high = gathered(block).values, as_float64(block)
    if values.dtype == DOUBLE_DOUBLE:
        return _pairs(high, values["low"])
    if values.dtype.kind in "iu" and values.itemsize == 8:
        return _pairs(high, ((values >> 32) * 2.0**32 - high) + (values & 0xFFFFFFFF))
    return _pairs(high, np.zeros(()))


def from_objects(objects: Array, name: str) -> Array:
    """Python numbers as float64, or as pairs of float64 if one would lose digits."""
    high = np.empty(objects.size)
    low = np.zeros(objects.size)
    for position, item in enumerate(objects.flat):
        if type(item) is float:
            high[position] = item
        else:
            high[position], low[position] = _split_number(item, name)
    return (_pairs(high, low) if low.any() else high).reshape(objects.shape)


def _split_number(item: Any, name: str) -> tuple[float, float]:
    if type(item).__name__ in MISSING_TYPES:
        return math.nan, 0.0
    if isinstance(item, list | tuple | np.ndarray):
        raise ragged(name)
    if isinstance(item, np.integer | np.bool_) and not isinstance(item, np.timedelta64):
        item = int(item)
    if isinstance(item, np.timedelta64) or not isinstance(item, numbers.Real | Decimal):
        kind = "text" if isinstance(item, str | bytes) else f"{type(item).__name__} objects"
        raise not_real_numbers(name, kind)
    try:
        high = float(item)
    except OverflowError:
        raise _beyond_float64(name) from None
    if high == item or math.isnan(high):
        return high, 0.0
    if math.isinf(high) or high == 0:
        raise _beyond_float64(name)
    rest = Fraction(*item.as_integer_ratio()) - Fraction(high)  # type: ignore[union-attr]
    if isinstance(item, int) and float(rest) != rest:
        raise ValueError(f"{name} holds an integer beyond the supported range of 106 exact bits")
    return high, float(rest)


def _from_long_double(values: Array, name: str) -> Array:
    with np.errstate(all="ignore"):
        high = values.astype(np.float64)
        if (np.isinf(high) & np.isfinite(values)).any() or ((high == 0) & (values != 0)).any():
            raise _beyond_float64(name)
        return _pairs(high, values - high)


def _pairs(high: Array, low: Array) -> Array:
    pairs = np.empty(high.shape, DOUBLE_DOUBLE)
    pairs["high"], pairs["low"] = high, low
    return pairs


def _beyond_float64(name: str) -> ValueError:
    return ValueError(f"{name} holds a number outside the range of float64 (5e-324 to 1.8e308)")


def ragged(name: str) -> ValueError:
    return ValueError(f"{name} is ragged: expected all its nested sequences to have one length")
