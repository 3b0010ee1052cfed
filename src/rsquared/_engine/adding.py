"""Add one block of each input to some states: choose the kernel, and cut its work into units.

Each segment of rows gets states of its own, which are merged in order. Segments follow from the
shape alone and no cell's sums depend on its neighbours, so any number of threads gives the same
bits.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._core.accumulate import Accumulate, Cuts
from .._core.reading import CELL, ROW
from .._core.table import Fields
from .._core.tasks import task_kernel
from .._core.variant import (
    ACROSS_BLOCK_ROWS,
    ACROSS_MIN_CELLS,
    ACROSS_PANEL_CELLS,
    DOWN_PANEL_CELLS,
    TERMS_PER_LANE,
    VECTOR_STEPS,
    Inputs,
    Omit,
    Variant,
    register_lanes,
)
from .._inputs.blocks import Array, Block
from .._inputs.job import MODEL, OUTPUT, Job
from . import feed
from .gaps import omit_of
from .limits import get_num_threads
from .merging import merge_states
from .team import SHARED_FROM, call_words, launch, run_task
from .tiles import choose_cell_axis

# With fewer models than this, summing the target on its own costs more than it saves.
_SHARING_MODELS = 4
# Up to here, keeping sums in registers saves more than reading many rows at once costs.
_SHORT_ROWS, _SHORT_NARROW_ROWS, _NARROW_ROW_BYTES = 64, 4096, 96
_FEW_CELLS = range(3, ACROSS_MIN_CELLS)
# One sum leaves registers for more cells, whose additions then do not wait for each other.
_MANY_CELLS, _WIDE_LANES = 256, 16
_SMALLEST_UNIT, _LARGEST_UNIT, _UNITS_WANTED = 2**15, 2**20, 64
_FEWEST_UNITS = 8  # wanted of a job with few segments, for which panels are then narrowed
_SHORTEST_WIDE_SEGMENT = 2000
_STATE_COST = 16  # in rows
_MAX_SEGMENT_FIELDS = 10 * 2**14  # 2.6 MB
_CLOSE_OUTER_BYTES = 128
# Narrower panels read memory in runs too short to stream, which only idle threads are worse than.
_NARROW_PANEL, _NARROWEST_PANEL = 512, 128
_SHORT_PANEL_VALUES = 2**14
_STREAMS = 16  # of memory, that a core can follow
_SEGMENT_STEP_DOWN = 8 * TERMS_PER_LANE
_UNCUT = call_words(1, Cuts(0, 0, 0))


class Walk(NamedTuple):
    """How to go through a job. The last five are fields of `Variant`, if a block is wide enough."""

    cell_axis: int
    fields: Fields
    omit: Omit
    across: bool
    shared: bool = False
    short_rows: bool = False

    def variant(self, blocks: Inputs[Block]) -> Variant:
        """The variant that these blocks allow."""
        cells = blocks.pred.shape[CELL]
        is_strided = all(x.offsets is None or x.offsets.shape[CELL] == 1 for x in blocks.present)
        few_cells = min(cells, register_lanes()) if self.short_rows and cells in _FEW_CELLS else 0
        is_wide = cells >= ACROSS_MIN_CELLS or few_cells > 0
        across = self.across and is_wide and (is_strided or self.short_rows)
        shared, short_rows = self.shared and cells >= _SHARING_MODELS, across and self.short_rows
        is_vast = short_rows and len(self.fields) == 1 and cells >= _MANY_CELLS
        lanes = _WIDE_LANES if is_vast else few_cells
        encodings = feed.encodings_of(blocks, CELL if across else ROW)
        return Variant(
            *encodings, self.fields, self.omit, across, shared, short_rows, cell_lanes=lanes
        )


def walk_for(job: Job) -> Walk:
    (cell_axis, across), rows, omit = choose_cell_axis(job), job.shape[ROW], omit_of(job)
    pred, is_interleaved = job.inputs.pred, across or cell_axis == OUTPUT
    row_bytes = abs(pred.source.strides[pred.axes.index(ROW)])
    is_narrow = is_interleaved and job.shape[cell_axis] <= row_bytes <= _NARROW_ROW_BYTES
    is_short = 0 < rows <= (_SHORT_NARROW_ROWS if is_narrow else _SHORT_ROWS)
    # One load takes a row's few cells, where each would else be loaded alone.
    step = abs(pred.source.strides[pred.axes.index(cell_axis)]) if cell_axis in pred.axes else 0
    are_few = job.shape[cell_axis] in _FEW_CELLS and 0 < step * max(VECTOR_STEPS) <= row_bytes
    if is_short and not across and not (are_few and is_interleaved and job.shape[cell_axis] > 3):
        widest = MODEL if job.shape[MODEL] >= ACROSS_MIN_CELLS else OUTPUT
        if is_short := job.shape[widest] >= ACROSS_MIN_CELLS:
            cell_axis, across = widest, True
    if not across and are_few and (is_short or step * max(VECTOR_STEPS) < row_bytes):
        across = is_short = True
    return Walk(
        cell_axis,
        job.layout.metrics.fields,
        omit,
        across,
        cell_axis == MODEL and omit != "pair",
        is_short,
    )


def add_segments(after: Array, blocks: Inputs[Block], walk: Walk, rows: int) -> None:
    """Write a state for each so many rows, to an array shaped `(words, segments, cells)`."""
    if not walk.across and rows <= _SHORT_ROWS:
        walk = walk._replace(across=True, short_rows=True)
    variant, views, (_, segments, cells) = walk.variant(blocks), feed.views_of(blocks), after.shape
    panel = _STREAMS if variant.short_rows else variant.panel_cells
    unit_panels = max(1, _SMALLEST_UNIT // (min(cells, panel) * (rows + _STATE_COST)))
    units = -(-segments * max(1, cells // panel) // unit_panels)
    cuts, shared = Cuts(rows, panel, unit_panels), after[0].size * rows >= SHARED_FROM
    run_task(Accumulate(variant), units, cuts, views._replace(after=after), shared=shared)


class Adder:
    """Adds rows to states, for arrays with the cells and strides of some predictions."""

    def __init__(self, variant: Variant, pred: Block) -> None:
        self.variant, self.kernel = variant, task_kernel(Accumulate(variant))
        (outers, cells, _), (outer_stride, _, row_stride) = pred.shape, pred.values.strides
        least_values = (SHARED_FROM >> (not variant.is_lean)) + _STATE_COST
        self.cut_from_rows = -(-least_values // (outers * cells)) - _STATE_COST
        # Outers whose cells share cache lines must take their turns at rows that are still there.
        are_close = outers > 1 and abs(outer_stride) <= min(_CLOSE_OUTER_BYTES, abs(row_stride))
        form = len(variant.fields), variant.across, variant.short_rows, are_close
        self._cut = functools.partial(_cut, outers, cells, *form)

    def __call__(self, inputs: tuple[Any, ...], before: Array | None, after: Array) -> bool:
        """Return whether `after` is finite. `inputs` are those of the `Views`."""
        if (rows := inputs[1].shape[-1]) < self.cut_from_rows:
            return not launch(self.kernel, _UNCUT.copy(), (*inputs, before, after), 1)
        words, segments = self._cut(rows, threads := get_num_threads())
        if segments == 1:
            return not launch(self.kernel, words.copy(), (*inputs, before, after), threads)
        fields, (_, outers, cells) = self.variant.fields, after.shape
        parts = np.empty((2 * len(fields), segments * outers, cells))
        launch(self.kernel, words.copy(), (*inputs, None, parts), threads)
        return merge_states(fields, before, after, parts)


@functools.lru_cache(maxsize=64)
def _cut(
    outers: int,
    cells: int,
    fields: int,
    across: bool,
    is_short: bool,
    are_close: bool,
    rows: int,
    threads: int,
) -> tuple[Array, int]:
    """The words of the kernel's call, and the number of segments."""
    unit = min(max(outers * cells * rows // _UNITS_WANTED, _SMALLEST_UNIT), _LARGEST_UNIT)
    if is_short and (rows <= _SHORT_NARROW_ROWS or cells not in _FEW_CELLS):
        # A few outputs may be interleaved, and then all should find their panel in the cache.
        in_cache = _SHORT_PANEL_VALUES // (rows * min(outers, ACROSS_MIN_CELLS))
        segment_rows, segments, panel = rows, 1, max(in_cache, 2 * _WIDE_LANES)
    else:
        panel = ACROSS_PANEL_CELLS if across else DOWN_PANEL_CELLS
        panel = min(panel, _NARROWEST_PANEL) if are_close else panel
        most_segments = max(1, _MAX_SEGMENT_FIELDS // (outers * cells * fields))
        wanted = ACROSS_BLOCK_ROWS if across and are_close else unit // min(cells, panel)
        if outers > 1:  # They may share a target, of which a segment should then stay in the cache.
            wanted = min(wanted, _SMALLEST_UNIT // min(cells, panel))
        segment_rows = max(wanted, -(-rows // most_segments))
        # One thread merges the segments, and panels keep the others busy.
        if cells >= 2 * _NARROW_PANEL and not are_close:
            segment_rows = max(segment_rows, _SHORTEST_WIDE_SEGMENT)
        if segment_rows > ACROSS_BLOCK_ROWS:
            segment_rows = -(-rows // max(1, rows // segment_rows))  # with no thin remainder
        segment_rows += -segment_rows % (ACROSS_BLOCK_ROWS if across else _SEGMENT_STEP_DOWN)
        segments = -(-rows // segment_rows)
        if across:
            share = segments * outers * cells // threads
            panel = min(panel, max(share // 2, min(share, _NARROW_PANEL), _NARROWEST_PANEL))
        elif not are_close:
            panel = min(panel, max(segments * outers * cells // _FEWEST_UNITS, _STREAMS))
    panel_values = min(cells, panel) * min(rows, segment_rows)
    unit_panels = max(1, min(unit, 4 * _SMALLEST_UNIT) // panel_values)
    units = -(-segments * outers * max(1, cells // panel) // unit_panels)
    return call_words(units, Cuts(segment_rows, panel, unit_panels)), segments
