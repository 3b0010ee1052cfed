"""A triangular factor from cross-products, where that loses next to nothing against QR."""

import functools
import operator
from collections.abc import Iterable

import numpy as np

from .._core.table import SMALLEST_TRUSTED
from .._inputs.blocks import Array

# Cross-products lose a few times 2⁻⁵³ times a column's variance inflation: a feature's in the
# coefficients, and the target's in SSE alone. These limits keep both within about 1e-12.
_MOST_INFLATION, _MOST_OF_TARGET = 2.0**8, 2.0**11
_SMALLEST_HALF = 12


def by_cholesky(parts: Iterable[Array]) -> Array | None:
    """Of the rows of all parts. None if columns are near collinear, or squares out of range.

    SciPy has its own BLAS, whose threads would contend with NumPy's, and holds the GIL.
    """
    with np.errstate(all="ignore"):
        gram = functools.reduce(operator.iadd, (each.T @ each for each in parts))
        squares = gram.diagonal()
        if not SMALLEST_TRUSTED < squares.min() <= squares.max() < 1 / SMALLEST_TRUSTED:
            return None
        try:
            upper = np.linalg.cholesky(gram, upper=True)
        except np.linalg.LinAlgError:
            return None
        inverted = inverse(upper)
        inflation = np.vecdot(inverted, inverted) * squares
    is_safe = inflation[:-1].max(initial=0) <= _MOST_INFLATION and inflation[-1] <= _MOST_OF_TARGET
    return np.asarray(upper[None]) if is_safe else None


def inverse(upper: Array) -> Array:
    """Of a triangle with no 0 on its diagonal, by halves."""
    if (half := len(upper) // 2) <= _SMALLEST_HALF:
        return np.asarray(np.linalg.inv(upper))
    inverted = np.zeros(upper.shape)
    inverted[:half, :half] = first = inverse(upper[:half, :half])
    inverted[half:, half:] = second = inverse(upper[half:, half:])
    inverted[:half, half:] = -(first @ upper[:half, half:]) @ second
    return inverted
