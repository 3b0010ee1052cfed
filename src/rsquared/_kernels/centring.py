"""Copy columns about their means and scaled by the roots of the weights, for LAPACK to factor."""

from typing import Any, NamedTuple

from . import simd
from .arguments import View
from .reading import ROW, Input, Position
from .simd import Value, loop, where
from .state import Wide
from .sweep import inputs_of
from .variant import Variant

_LANES = 4


class CentrePlan(NamedTuple):
    means: Any  # two words for each cell
    unit_rows: Any


class Centre(NamedTuple):
    """A unit writes some rows of the predictions to the last view, whose rows are adjacent."""

    variant: Variant

    def plan_type(self) -> Any:
        return CentrePlan

    def run(self, unit: Value, plan: CentrePlan, views: tuple[View, ...]) -> None:
        _, values, *weight = inputs_of(self.variant, views)
        result, start = views[6], unit * plan.unit_rows
        stop = simd.minimum(start + plan.unit_rows, result.shape[ROW])
        whole = start + ((stop - start) & -_LANES)

        def read(source: Input, at: Position, lanes: int) -> Wide:
            return source.read(at, ROW, lanes) if lanes else source.scalar(at)

        for cell in loop(0, result.shape[1]):
            mean = Wide(*(simd.load(plan.means + 16 * cell + word) for word in (0, 8)))
            for first, last, lanes in ((start, whole, _LANES), (whole, stop, 0)):
                for row in loop(first, last, lanes or 1):
                    at = Position(simd.index(0), cell, row)
                    deviation = read(values, at, lanes).minus(mean)
                    if weight:
                        root = simd.sqrt(read(weight[0], at, lanes).high)
                        deviation = where(root > 0, deviation * root, 0.0)
                    simd.store(result.address + cell * result.strides[1] + 8 * row, deviation)
