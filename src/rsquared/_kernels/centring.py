"""Copy columns about their means and scaled by the roots of the weights, for LAPACK to factor."""

from typing import Any, NamedTuple

from . import simd
from .arguments import View
from .reading import CELL, ROW, Input, Position
from .simd import Value, loop, where
from .state import Wide
from .sweep import inputs_of
from .variant import Variant

_LANES = 4
STRIP_ROWS = 64  # Each column takes these in turn, while their rows are in the cache.


def centre(
    variant: Variant,
    views: tuple[View, ...],
    means: Value,
    start: Value,
    stop: Value,
    result: Value,
    leading: Value,
) -> None:
    """Write some rows in Fortran order: a column of ones, the predictions and the target.

    `means` has two words for each column but the first.
    """
    true, pred, *weight = inputs_of(variant, views)
    cells = simd.maximum(views[1].shape[CELL], views[4].shape[CELL])

    def copy(source: Input | None, cell: Value, column: Value | int, first: Value) -> None:
        mean = Wide(*(simd.load(means + 16 * (column - 1) + x) for x in (0, 8))) if source else None
        last = simd.minimum(first + STRIP_ROWS, stop)
        whole = first + ((last - first) & -_LANES)
        for span, lanes in (((first, whole), _LANES), ((whole, last), 0)):
            for row in loop(*span, lanes or 1):
                at, value = Position(simd.index(0), cell, row), simd.constant(1.0, lanes)
                if source and mean:
                    value = _read(source, at, lanes).minus(mean)
                if weight:
                    root = simd.sqrt(_read(weight[0], at, lanes).high)
                    value = where(root > 0, value * root, 0.0)
                simd.store(result + 8 * (column * leading + row - start), value)

    for first in loop(start, stop, STRIP_ROWS):
        copy(None, simd.index(0), 0, first)
        for cell in loop(0, cells):
            copy(pred, cell, cell + 1, first)
        copy(true, simd.index(0), cells + 1, first)


def _read(source: Input, at: Position, lanes: int) -> Wide:
    return source.read(at, ROW, lanes) if lanes else source.scalar(at)


class CentrePlan(NamedTuple):
    means: Any
    result: Any


class Centre(NamedTuple):
    """`centre` for all the rows. A unit is a strip."""

    variant: Variant

    def plan_type(self) -> Any:
        return CentrePlan

    def run(self, unit: Value, plan: CentrePlan, views: tuple[View, ...]) -> None:
        start, rows = unit * STRIP_ROWS, views[1].shape[ROW]
        stop = simd.minimum(start + STRIP_ROWS, rows)
        centre(self.variant, views, plan.means, start, stop, plan.result + 8 * start, rows)
