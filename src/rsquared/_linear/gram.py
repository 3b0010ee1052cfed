"""A triangular factor from cross-products, where that loses next to nothing against QR."""

import functools
import operator
from collections.abc import Iterable

import numpy as np

from .._core.table import SMALLEST_TRUSTED
from .._inputs.blocks import Array

# The relative error of a factor from cross-products is about 2⁻⁵³ times the greatest variance
# inflation among its columns. This keeps it within the 1e-12 that R² promises.
_MOST_INFLATION = 2.0**11


def by_cholesky(parts: Iterable[Array]) -> Array | None:
    """Of the rows of all parts. None if columns are near collinear, or squares out of range."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    with np.errstate(all="ignore"):
        gram = functools.reduce(operator.iadd, (each.T @ each for each in parts))
        squares = gram.diagonal().copy()
        if not SMALLEST_TRUSTED < squares.min() <= squares.max() < 1 / SMALLEST_TRUSTED:
            return None
        upper, failed = dpotrf(gram.T, overwrite_a=True)
        if failed:
            return None
        inverse = dtrtri(upper)[0]
        inflation = np.einsum("ij,ij->i", inverse, inverse) * squares
    return np.asarray(upper[None]) if inflation.max() <= _MOST_INFLATION else None
