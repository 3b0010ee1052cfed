"""Triangular factors: by LAPACK, or in long doubles while that takes under a millisecond.

On x86 those have three more digits, so small problems and long streams of small batches get
almost the exact least-squares solution of their values.
"""

from typing import Any

import numpy as np

from .._engine import tasks
from .._inputs.blocks import Array
from .._kernels.lapack import FactorBlocks, FactorPlan, dgeqrt_address

_SMALL_WORK = 2**15
_BLOCK_VALUES, _MOST_BLOCK_ROWS, _PANEL_COLUMNS = 2**15, 1024, 8


def is_small(rows: int, columns: int) -> bool:
    return rows * columns**2 <= _SMALL_WORK


def triangle(rows: Array, *, overwrite: bool = False) -> Array:
    """R of the QR factorisation, which is square."""
    count, width = rows.shape
    if count == width and (_upper(rows) == rows).all():
        return rows
    if is_small(count, width):
        top = _upper(_reflected(rows.astype(np.longdouble))[:width])
    else:
        top = _by_lapack(np.array(rows, np.float64, order="F", copy=None if overwrite else True))
    return top if count >= width else np.vstack([top, np.zeros((width - count, width), top.dtype)])


def _by_lapack(rows: Array) -> Array:
    """Factor blocks that fit the cache, and then their stacked triangles.

    The unblocked `dgeqr2` is twice as fast on narrow blocks, but loses a digit on NIST's sets.
    """
    count, width = rows.shape
    block = min(_MOST_BLOCK_ROWS, _BLOCK_VALUES // width)
    # With many columns, LAPACK's own threads have enough to share.
    blocks = max(1, count // block) if block >= 4 * width else 1
    block = count // blocks
    panel = min(_PANEL_COLUMNS if blocks > 1 else 4 * _PANEL_COLUMNS, block, width)
    work = np.empty((blocks, 2 * panel * width))
    plan = FactorPlan(dgeqrt_address(), rows, count, block, width, panel, work)
    tasks.run(FactorBlocks(), blocks, plan)
    tops = _upper(rows[: blocks * block].reshape(blocks, block, width)[:, :width])
    if blocks == 1:
        return np.asarray(tops[0])
    return triangle(np.concatenate([tops.reshape(-1, width), rows[blocks * block :]]))


def _upper(matrices: Array) -> Array:
    """`np.triu`, in a fifth of the time."""
    height, width = matrices.shape[-2:]
    return np.where(np.arange(height)[:, None] <= np.arange(width), matrices, 0)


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
