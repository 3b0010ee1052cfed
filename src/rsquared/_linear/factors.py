"""Triangular factors, shaped `(words, rows, columns)`: of two words if small, or else by LAPACK."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from .._codegen.background import interruptibly
from .._core.tasks import NO_VIEWS, Views
from .._core.variant import Variant
from .._engine.team import SHARED_FROM, run_task
from .._inputs.blocks import Array
from . import two_words
from .gram import by_cholesky
from .lapack import (
    STRIP_ROWS,
    Centre,
    CentreParameters,
    FactorBlocks,
    FactorParameters,
    dgeqrt_address,
)

_SMALL_WORK, _LONG_WORK = 2**15, 2**32
_FEW_VALUES = 400
_BELOW = np.tri(64, k=-1, dtype=bool)
_BLOCK_VALUES, _MOST_BLOCK_ROWS, _PANEL_COLUMNS = 2**15, 1024, 8


def is_small(rows: int, columns: int) -> bool:
    return rows * columns**2 <= _SMALL_WORK


def patiently[Result](call: Callable[[], Result], work: int) -> Result:
    """BLAS and LAPACK do not look for Ctrl-C, so long work for them goes to another thread."""
    return call() if work < _LONG_WORK else interruptibly(call)


def in_two_words(matrix: Array) -> Array:
    return matrix if len(matrix) == 2 else np.concatenate([matrix, np.zeros_like(matrix)])


def on_top(matrices: Sequence[Array]) -> Array:
    """The rows of all."""
    is_precise = any(len(each) == 2 for each in matrices)
    return np.concatenate([in_two_words(x) if is_precise else x for x in matrices], axis=1)


def triangle(rows: Array) -> Array:
    """R of the QR factorisation, which is square."""
    _, count, width = rows.shape
    if count == width and not np.count_nonzero(rows[0][_below_diagonal(width)]):
        return rows
    if is_small(count, width):
        return two_words.factored(np.zeros((2, width, width)), rows)
    if (
        count >= width
        and (upper := patiently(lambda: by_cholesky([rows[0]]), count * width**2)) is not None
    ):
        return upper
    return _by_lapack(None, np.array(rows[0], order="F"), count, width)


def _below_diagonal(width: int) -> Array:
    return _BELOW[:width, :width] if width <= len(_BELOW) else np.tri(width, k=-1, dtype=bool)


def centred_rows(variant: Variant, views: Views, means: Array) -> Array:
    """The columns that `centre` makes of some views."""
    rows = np.empty((views.pred.shape[-1], len(means) + 1), order="F")
    units, given = -(-len(rows) // STRIP_ROWS), CentreParameters(means, rows)
    run_task(Centre(variant), units, given, views, shared=rows.size >= SHARED_FROM)
    return rows


def centred_factor(variant: Variant, views: Views, means: Array) -> Array:
    """A factor of `centred_rows`, by QR."""
    count, width = views.pred.shape[-1], len(means) + 1
    if has_blocks(width) and count > width:
        return _by_lapack(variant, means, count, width, views)
    rows = centred_rows(variant, views, means)
    return rows[None] if count <= width else _by_lapack(None, rows, count, width)


def has_blocks(width: int) -> bool:
    """With many columns, LAPACK takes all rows at once: its own threads have enough to share."""
    return 4 * width**2 <= _BLOCK_VALUES


def _by_lapack(
    variant: Variant | None, matrix: Array, count: int, width: int, views: Views = NO_VIEWS
) -> Array:
    """Factor blocks that fit the cache, and then their stacked triangles.

    The unblocked `dgeqr2` is twice as fast on narrow blocks, but loses a digit on NIST's sets.
    """
    blocks = (
        max(1, count // min(_MOST_BLOCK_ROWS, _BLOCK_VALUES // width)) if has_blocks(width) else 1
    )
    panel = min(_PANEL_COLUMNS if blocks > 1 else 4 * _PANEL_COLUMNS, count // blocks, width)
    triangles = np.zeros((blocks * width, width), order="F")
    given = FactorParameters(dgeqrt_address(), matrix, count, width, blocks, panel, triangles)
    run = functools.partial(run_task, FactorBlocks(variant), blocks, given, views)
    patiently(run, count * width**2 // blocks)
    return triangles[None] if blocks == 1 else triangle(triangles[None])


def solution(upper: Array, right: Array) -> Array:
    """Of a triangular system with one right side, in two words."""
    return two_words.solved(right[..., None], upper)[..., 0]


def lengths(rows: Array) -> Array:
    """Of each row, without overflow."""
    if rows.size <= _FEW_VALUES:
        return np.asarray(np.hypot.reduce(rows, axis=-1, initial=0))
    largest = abs(rows).max(axis=-1, initial=np.finfo(np.float64).tiny, keepdims=True)
    scaled = rows / largest
    return np.asarray(np.sqrt(np.vecdot(scaled, scaled)) * largest[..., 0])
