"""How far each independent unit, a row or a group, moves each model's log(SSE / SST)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._codegen import simd
from .._codegen.simd import Value, Variable, loop, where
from .._core.reading import CELL, ROW, Position, readers_of
from .._core.state import Wide
from .._core.sums import RowValues, counted
from .._core.table import LEAN, Numbers
from .._core.tasks import Views
from .._core.variant import Inputs, Omit, Variant
from .._engine import feed
from .._engine.gaps import omit_of, on_common_rows
from .._engine.team import SHARED_FROM, run_task
from .._engine.tiles import choose_cell_axis
from .._inputs.blocks import Array, Block
from .._inputs.job import MODEL, Job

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


class InfluenceParameters(NamedTuple):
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

    def run(self, unit: Value, given: InfluenceParameters, views: Views, memory: Value) -> None:
        vectors = (given.cells + (LANES - 1)) // LANES
        panels = (vectors + given.panel_vectors - 1) // given.panel_vectors
        segment, first = unit // panels, unit % panels * given.panel_vectors
        stop = simd.minimum((segment + 1) * given.segment_rows, views.pred.shape[2])
        blocks = (stop - segment * given.segment_rows + given.block_rows - 1) // given.block_rows
        for block in loop(0, blocks):
            start = segment * given.segment_rows + block * given.block_rows
            for vector in loop(first, simd.minimum(first + given.panel_vectors, vectors)):
                model = Model(*_vectors(given.models, vector, len(Model._fields)))
                number = segment * vectors + vector
                sums = [Variable(each) for each in _vectors(given.sums, number, MOMENTS)]
                for row in loop(start, simd.minimum(start + given.block_rows, stop)):
                    at = Position(simd.index(0), vector * LANES, row)
                    own = self._influence(views, at, given, model)
                    if self.writes:
                        simd.store(given.best + 8 * row, own.lane(0))
                        continue
                    squares = squared_influences(own, simd.load(given.best + 8 * row), model.ratio)
                    for square, second, fourth in zip(squares, sums[::2], sums[1::2], strict=True):
                        second.set(second.get() + square)
                        fourth.set(simd.multiply_add(square, square, fourth.get()))
                for position, total in enumerate(sums):
                    simd.store(
                        given.sums + (number * MOMENTS + position) * (8 * LANES), total.get()
                    )

    def _influence(
        self, views: Views, at: Position, given: InfluenceParameters, model: Model
    ) -> Value:
        true, pred, weight = readers_of(self.variant, views)
        if pred.encoding.step == 1 and not pred.encoding.scattered:
            simd.prefetch(pred.address(at) + 256)
        else:  # Each row fetches for one of the four streams.
            cell = simd.minimum(at.cell + (at.row & (LANES - 1)), given.cells - 1)
            simd.prefetch(pred.address(at._replace(cell=cell, row=at.row + 128)))
        rows = RowValues(
            true.scalar(at),
            pred.read_cells(at, LANES, given.cells),
            weight and weight.scalar(at).high,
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


_WINDOW_ROWS = 2**21  # Rows whose influence on the best model is held at once, in 16 MiB.
_UNITS_WANTED, _SHORTEST_SEGMENT = 64, 2**12
_PANEL_VECTORS_ACROSS, _BLOCK_ROWS_ACROSS = 128, 8


def row_moments(job: Job, models: Model, best: int) -> Array:
    """The moments summed over the rows of one output, shaped `(MOMENTS, models)`."""
    omit = omit_of(job := on_common_rows(job))
    table, totals = np.array(models), np.zeros((job.shape[MODEL], MOMENTS))
    for start in range(0, job.shape[ROW], _WINDOW_ROWS):
        window = job.part(ROW, slice(start, min(start + _WINDOW_ROWS, job.shape[ROW])))
        of_best = np.empty(window.shape[ROW])
        for _, rows, blocks, _ in _pieces(window.part(MODEL, slice(best, best + 1))):
            _run(blocks, table[:, best : best + 1], of_best[rows], omit, across=False, writes=True)
        for cells, rows, blocks, across in _pieces(window):
            totals[cells] += _run(
                blocks, table[:, cells], of_best[rows], omit, across, writes=False
            )
    return totals.T


def _pieces(job: Job) -> Iterator[tuple[slice, slice, Inputs[Block], bool]]:
    _, across = choose_cell_axis(job)
    for piece, blocks in feed.pieces(job, MODEL, across):
        yield piece[MODEL], piece[ROW], blocks, across


def _run(
    blocks: Inputs[Block], table: Array, best: Array, omit: Omit, across: bool, *, writes: bool
) -> Array:
    (fields, cells), rows = table.shape, len(best)
    vectors = -(-cells // LANES)
    models = np.zeros((fields, vectors * LANES))
    models[:, :cells] = table
    models = models.reshape(fields, vectors, LANES).swapaxes(0, 1).copy()

    panel = _PANEL_VECTORS_ACROSS if across else 1
    panels = -(-vectors // panel)
    segment_rows = max(_SHORTEST_SEGMENT, -(-rows // max(1, _UNITS_WANTED // panels)))
    sums = np.zeros((-(-rows // segment_rows), vectors, MOMENTS, LANES))
    block_rows = _BLOCK_ROWS_ACROSS if across else segment_rows
    encodings, views = feed.arguments(blocks, CELL)
    run_task(
        Influence(Variant(*encodings, LEAN, omit=omit), writes),
        len(sums) * panels,
        InfluenceParameters(models, sums, best, cells, panel, segment_rows, block_rows),
        views,
        shared=cells * rows >= SHARED_FROM // 4,
    )
    totals: Array = sums.sum(axis=0).swapaxes(1, 2).reshape(-1, MOMENTS)[:cells]
    return totals
