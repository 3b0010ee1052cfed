"""Triangular factors: by LAPACK, or in long doubles while that takes under a millisecond.

On x86 those have three more digits, so small problems and long streams of small batches get
almost the exact least-squares solution of their values.
"""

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
    if count == width and not np.tril(rows, -1).any():
        return rows
    if is_small(count, width):
        top = np.triu(_reflected(rows.astype(np.longdouble))[:width])
    else:
        top = _by_lapack(np.array(rows, np.float64, order="F", copy=None if overwrite else True))
    return top if count >= width else np.vstack([top, np.zeros((width - count, width), top.dtype)])


def _by_lapack(rows: Array) -> Array:
    """Factor blocks that fit the cache, and then their stacked triangles."""
    count, width = rows.shape
    block = min(_MOST_BLOCK_ROWS, _BLOCK_VALUES // width)
    # With many columns, LAPACK's own threads have enough to share.
    blocks = max(1, count // block) if block >= 4 * width else 1
    block = count // blocks
    panel = min(_PANEL_COLUMNS if blocks > 1 else 4 * _PANEL_COLUMNS, block, width)
    work = np.empty((blocks, 2 * panel * width))
    tasks.run(
        FactorBlocks(), blocks, FactorPlan(dgeqrt_address(), rows, count, block, width, panel, work)
    )
    tops = np.triu(rows[: blocks * block].reshape(blocks, block, width)[:, :width])
    return tops[0] if blocks == 1 else triangle(np.vstack([*tops, rows[blocks * block :]]))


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
    from scipy.linalg import solve_triangular

    rounded = upper.astype(np.float64)
    solution: Array = solve_triangular(rounded, right.astype(np.float64)).astype(right.dtype)
    for _ in range(0 if right.dtype == np.float64 else 2):
        solution += solve_triangular(rounded, (right - upper @ solution).astype(np.float64))
    return solution


def lengths(rows: Array) -> Array:
    """Of each row, without overflow."""
    largest = abs(rows).max(axis=-1, initial=np.finfo(np.float64).tiny, keepdims=True)
    scaled = rows / largest
    result: Array = np.sqrt(np.einsum("...i,...i", scaled, scaled)) * largest[..., 0]
    return result
