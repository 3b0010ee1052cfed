"""How far each independent unit, a row or a group, moves each model's log(SSE / SST)."""

from typing import Any, NamedTuple

from . import simd
from .arguments import View
from .formulas import Numbers
from .reading import Position
from .simd import Value, Variable, loop, where
from .state import Wide
from .sums import Rows, counted
from .sweep import inputs_of
from .variant import Variant

LANES = 4
MOMENTS = 4  # The sums of each of the `squared_influences`, and of its square.


def influence(error_share: Numbers, target_share: Numbers) -> Numbers:
    """The change from leaving out a unit that holds these shares of SSE and of SST.

    It is log(1 - b) - log(1 - a) to second order, which needs no logarithm.
    """
    return (error_share - target_share) / (1 - 0.5 * (error_share + target_share))


def squared_influences(own: Numbers, best: Numbers, ratio: Numbers) -> list[Numbers]:
    """The squares of the influence on a model, and of that on its gap to the best.

    The gap is in units of the model's SSE / SST, and `ratio` is the best model's over that.
    """
    gap = own - ratio * best
    return [own * own, gap * gap]


class Model(NamedTuple):
    """What the first pass found."""

    mean: Any
    mean_low: Any
    per_sse: Any
    per_sst: Any
    ratio: Any


class InfluencePlan(NamedTuple):
    models: Any  # a vector for each field of `Model`, for each vector of cells
    sums: Any  # `MOMENTS` vectors for each segment and vector of cells
    best: Any  # the best model's influence for each row
    cells: Any
    panel_vectors: Any
    segment_rows: Any
    block_rows: Any  # rows that one vector of cells takes before the next one does


class Influence(NamedTuple):
    """Sum the moments of rows, or else write the influences of one model to `best`."""

    variant: Variant
    writes: bool

    def plan_type(self) -> Any:
        return InfluencePlan

    def run(self, unit: Value, plan: InfluencePlan, views: tuple[View, ...]) -> None:
        vectors = (plan.cells + (LANES - 1)) // LANES
        panels = (vectors + plan.panel_vectors - 1) // plan.panel_vectors
        segment, first = unit // panels, unit % panels * plan.panel_vectors
        stop = simd.minimum((segment + 1) * plan.segment_rows, views[1].shape[2])
        blocks = (stop - segment * plan.segment_rows + plan.block_rows - 1) // plan.block_rows
        for block in loop(0, blocks):
            start = segment * plan.segment_rows + block * plan.block_rows
            for vector in loop(first, simd.minimum(first + plan.panel_vectors, vectors)):
                model = Model(*_vectors(plan.models, vector, len(Model._fields)))
                number = segment * vectors + vector
                sums = [Variable(each) for each in _vectors(plan.sums, number, MOMENTS)]
                for row in loop(start, simd.minimum(start + plan.block_rows, stop)):
                    at = Position(simd.index(0), vector * LANES, row)
                    own = self._influence(views, at, plan, model)
                    if self.writes:
                        simd.store(plan.best + 8 * row, own.lane(0))
                        continue
                    squares = squared_influences(own, simd.load(plan.best + 8 * row), model.ratio)
                    for square, second, fourth in zip(squares, sums[::2], sums[1::2], strict=True):
                        second.set(second.get() + square)
                        fourth.set(simd.multiply_add(square, square, fourth.get()))
                for position, total in enumerate(sums):
                    simd.store(plan.sums + (number * MOMENTS + position) * (8 * LANES), total.get())

    def _influence(
        self, views: tuple[View, ...], at: Position, plan: InfluencePlan, model: Model
    ) -> Value:
        true, pred, *weight = inputs_of(self.variant, views)
        if pred.encoding.step == 1 and not pred.encoding.scattered:
            simd.prefetch(pred.address(at) + 256)
        else:  # Each row fetches for one of the four streams.
            cell = simd.minimum(at.cell + (at.row & (LANES - 1)), plan.cells - 1)
            simd.prefetch(pred.address(at._replace(cell=cell, row=at.row + 128)))
        rows = Rows(
            true.scalar(at),
            pred.read_cells(at, LANES, plan.cells),
            weight[0].scalar(at).high if weight else None,
        )
        error, deviation = (
            rows.pred.minus(rows.true),
            rows.true.minus(Wide(model.mean, model.mean_low)),
        )
        squares = [
            x * x if rows.weight is None else x * rows.weight * x for x in (error, deviation)
        ]
        own: Value = influence(squares[0] * model.per_sse, squares[1] * model.per_sst)
        counts = counted(self.variant, rows)
        return own if counts is None else where(counts, own, 0.0)


def _vectors(address: Value, number: Value, count: int) -> list[Value]:
    places = (address + (number * count + each) * (8 * LANES) for each in range(count))
    return [simd.load(place, lanes=LANES) for place in places]
