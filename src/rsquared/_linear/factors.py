"""Triangular factors: by LAPACK, or in long doubles while that takes under a millisecond.

On x86 those have three more digits, so small problems and long streams of small batches get
almost the exact least-squares solution of their values.
"""

import functools
from typing import Any

import numpy as np

from .._engine import tasks
from .._engine.units import SHARED_FROM
from .._inputs.blocks import Array
from .._kernels.background import interruptibly
from .._kernels.centring import STRIP_ROWS, Centre, CentrePlan
from .._kernels.lapack import FactorBlocks, FactorPlan, dgeqrt_address
from .._kernels.variant import Variant

_SMALL_WORK, _LONG_WORK = 2**15, 2**30
_BLOCK_VALUES, _MOST_BLOCK_ROWS, _PANEL_COLUMNS = 2**15, 1024, 8


def is_small(rows: int, columns: int) -> bool:
    return rows * columns**2 <= _SMALL_WORK


def triangle(rows: Array, *, overwrite: bool = False) -> Array:
    """R of the QR factorisation, which is square."""
    count, width = rows.shape
    if count == width and (_upper(rows) == rows).all():
        return rows
    if not is_small(count, width):
        matrix = np.array(rows, np.float64, order="F", copy=None if overwrite else True)
        return _by_lapack(None, matrix, count, width)
    top = _upper(_reflected(rows.astype(np.longdouble))[:width])
    return top if count >= width else np.vstack([top, np.zeros((width - count, width), top.dtype)])


def centred_factor(variant: Variant, arrays: Any, means: Array) -> Array:
    """A factor of the columns that `centre` makes of a kernel's six arrays."""
    count, width = arrays[1].shape[-1], len(means) + 1
    if has_blocks(width) and count > width:
        return _by_lapack(variant, means, count, width, *arrays)
    rows = np.empty((count, width), order="F")
    units, plan = -(-count // STRIP_ROWS), CentrePlan(means, rows)
    tasks.run(Centre(variant), units, plan, *arrays, shared=rows.size >= SHARED_FROM)
    return rows if count <= width else triangle(rows, overwrite=True)


def has_blocks(width: int) -> bool:
    """With many columns, LAPACK takes all rows at once: its own threads have enough to share."""
    return 4 * width**2 <= _BLOCK_VALUES


def _by_lapack(variant: Variant | None, given: Array, count: int, width: int, *views: Any) -> Array:
    """Factor blocks that fit the cache, and then their stacked triangles.

    The unblocked `dgeqr2` is twice as fast on narrow blocks, but loses a digit on NIST's sets.
    """
    blocks = 1
    if has_blocks(width):
        blocks = max(1, count // min(_MOST_BLOCK_ROWS, _BLOCK_VALUES // width))
    panel = min(_PANEL_COLUMNS if blocks > 1 else 4 * _PANEL_COLUMNS, count // blocks, width)
    triangles = np.zeros((blocks * width, width), order="F")
    plan = FactorPlan(dgeqrt_address(), given, count, width, blocks, panel, triangles)
    run = functools.partial(tasks.run, FactorBlocks(variant), blocks, plan, *views)
    run() if count * width**2 < _LONG_WORK * blocks else interruptibly(run)
    return triangles if blocks == 1 else triangle(triangles, overwrite=True)


def _upper(matrix: Array) -> Array:
    """`np.triu`, in a fifth of the time."""
    height, width = matrix.shape
    return np.where(np.arange(height)[:, None] <= np.arange(width), matrix, 0)


def _reflected(rows: Array) -> Array:
    """Householder's method, in place."""
    for step in range(min(rows.shape)):
        reflector, rest = rows[step:, step].copy(), rows[step:, step + 1 :]
        if reflector[1:].any():
            length = np.copysign(lengths(reflector), reflector[0])
            reflector[0] += length
            rest -= np.outer(reflector / length, (reflector / reflector[0]) @ rest)
            rows[step, step] = -length
    return rows


def solved(upper: Array, right: Array) -> Array:
    """The solution of a triangular system, to the precision of its type."""
    from scipy.linalg.blas import dtrsm

    def roughly(values: Array) -> Any:
        return dtrsm(1.0, rounded, values.reshape(len(values), -1)).reshape(values.shape)

    if not len(right):
        return right
    rounded = np.asfortranarray(upper, np.float64)
    solution: Array = roughly(right).astype(right.dtype)
    for _ in range(0 if right.dtype == np.float64 else 2):
        solution += roughly(right - upper @ solution)
    return solution


def lengths(rows: Array) -> Array:
    """Of each row, without overflow."""
    largest = abs(rows).max(axis=-1, initial=np.finfo(np.float64).tiny, keepdims=True)
    scaled = rows / largest
    result: Array = np.sqrt(np.einsum("...i,...i", scaled, scaled)) * largest[..., 0]
    return result
