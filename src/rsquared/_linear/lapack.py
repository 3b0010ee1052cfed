"""Centre blocks of rows and factor them, on the team's threads. SciPy's wrapper holds the GIL."""

import functools
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import get_cython_function_address

from .._codegen import simd
from .._codegen.simd import Value, loop, where
from .._core.reading import CELL, ROW, Position, Reader, readers_of
from .._core.state import Wide
from .._core.tasks import Views
from .._core.variant import Variant

_INT = ir.IntType(32)


@functools.cache
def dgeqrt_address() -> int:
    return int(get_cython_function_address("scipy.linalg.cython_lapack", "dgeqrt"))


class FactorParameters(NamedTuple):
    dgeqrt: Any
    matrix: Any  # in Fortran order; or for a variant, the means that `centre` takes
    rows: Any
    columns: Any
    blocks: Any
    panel: Any  # the columns that LAPACK reflects at once
    triangles: Any  # zeros in Fortran order, with as many rows for each block as there are columns


class FactorBlocks(NamedTuple):
    """A unit writes the R of one block of rows.

    They are those of a matrix, which is overwritten, or else what `centre` makes of the views.
    """

    variant: Variant | None

    def working_bytes(self, given: FactorParameters, views: Views) -> Value:
        copied_rows = given.rows // given.blocks + 1 if self.variant else 0
        size: Value = 8 * (2 * given.panel + copied_rows) * given.columns
        return size

    def run(self, unit: Value, given: FactorParameters, views: Views, memory: Value) -> None:
        start, stop = (given.rows * (unit + each) // given.blocks for each in (0, 1))
        rows, size = stop - start, 8 * given.panel * given.columns
        block, leading = given.matrix + 8 * start, given.rows
        if self.variant:
            block, leading = memory + 2 * size, rows
            centre(self.variant, views, given.matrix, start, stop, block, leading)
        m, n, nb, lda = map(_by_reference, (rows, given.columns, given.panel, leading))
        pointers = m, n, nb, block, lda, memory, nb, memory + size, simd.stack_words(1)
        simd.call_address(given.dgeqrt, ir.VoidType(), *pointers)

        for column in loop(0, given.columns):
            target = given.triangles + 8 * given.columns * (column * given.blocks + unit)
            for row in loop(0, simd.minimum(column + 1, rows)):
                simd.store(target + 8 * row, simd.load(block + 8 * (column * leading + row)))


def _by_reference(number: Value) -> Value:
    slot = simd.stack_words(1)
    simd.store(slot, number.cast("trunc", _INT))
    return slot


_LANES = 4
STRIP_ROWS = 64  # Each column takes these in turn, while their rows are in the cache.


def centre(
    variant: Variant,
    views: Views,
    means: Value,
    start: Value,
    stop: Value,
    result: Value,
    leading: Value,
) -> None:
    """Write some rows in Fortran order: a column of ones, the predictions and the target.

    `means` has two words for each column but the first.
    """
    true, pred, weight = readers_of(variant, views)
    cells = simd.maximum(views.pred.shape[CELL], views.pred_side.shape[CELL])

    def copy(source: Reader | None, cell: Value, column: Value | int, first: Value) -> None:
        mean = Wide(*(simd.load(means + 16 * (column - 1) + x) for x in (0, 8))) if source else None
        last = simd.minimum(first + STRIP_ROWS, stop)
        whole = first + ((last - first) & -_LANES)
        for span, lanes in (((first, whole), _LANES), ((whole, last), 0)):
            for row in loop(*span, lanes or 1):
                at, value = Position(simd.index(0), cell, row), simd.constant(1.0, lanes)
                if source and mean:
                    value = _read(source, at, lanes).minus(mean)
                if weight:
                    root = simd.sqrt(_read(weight, at, lanes).high)
                    value = where(root > 0, value * root, 0.0)
                simd.store(result + 8 * (column * leading + row - start), value)

    for first in loop(start, stop, STRIP_ROWS):
        copy(None, simd.index(0), 0, first)
        for cell in loop(0, cells):
            copy(pred, cell, cell + 1, first)
        copy(true, simd.index(0), cells + 1, first)


def _read(source: Reader, at: Position, lanes: int) -> Wide:
    return source.read(at, ROW, lanes) if lanes else source.scalar(at)


class CentreParameters(NamedTuple):
    means: Any
    result: Any


class Centre(NamedTuple):
    """`centre` for all the rows. A unit is a strip."""

    variant: Variant

    def run(self, unit: Value, given: CentreParameters, views: Views, memory: Value) -> None:
        start, rows = unit * STRIP_ROWS, views.pred.shape[ROW]
        stop = simd.minimum(start + STRIP_ROWS, rows)
        centre(self.variant, views, given.means, start, stop, given.result + 8 * start, rows)
