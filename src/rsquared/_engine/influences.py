"""The second pass of a comparison: sum the moments of the rows' influences."""

from collections.abc import Iterator

import numpy as np

from .._inputs.blocks import Array, Block
from .._inputs.job import MODEL, ROW, Job
from .._kernels.influence import LANES, MOMENTS, Influence, InfluencePlan, Model
from .._kernels.variant import Omit, Variant
from . import feed, tasks
from .gaps import omit_of, on_common_rows
from .tiles import choose_cell_axis
from .units import SHARED_FROM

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


def _pieces(job: Job) -> Iterator[tuple[slice, slice, list[Block], bool]]:
    _, across = choose_cell_axis(job)
    for piece, blocks in feed.pieces(job, MODEL, across):
        yield piece[MODEL], piece[ROW], blocks, across


def _run(
    blocks: list[Block], table: Array, best: Array, omit: Omit, across: bool, *, writes: bool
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
    encodings, arrays = feed.arguments(blocks, lane_axis=1)
    tasks.run(
        Influence(Variant(*encodings, full=False, omit=omit), writes),
        len(sums) * panels,
        InfluencePlan(models, sums, best, cells, panel, segment_rows, block_rows),
        *arrays,
        shared=cells * rows >= SHARED_FROM // 4,
    )
    totals: Array = sums.sum(axis=0).swapaxes(1, 2).reshape(-1, MOMENTS)[:cells]
    return totals
