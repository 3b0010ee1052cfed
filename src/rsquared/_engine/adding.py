"""Add one block of each input to some states: choose the kernel, and cut its work into units.

Each segment of rows gets states of its own, which are merged in order. Segments follow from the
shape alone and no cell's sums depend on its neighbours, so any number of threads gives the same
bits.
"""

import functools
from typing import NamedTuple

import numpy as np

from .._codegen.compiling import Kernel
from .._core.accumulate import Accumulate, Cuts
from .._core.reading import CELL, ROW
from .._core.table import Fields
from .._core.tasks import Views, task_kernel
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
_FEW_CELLS, _FEW_ROWS = range(3, ACROSS_MIN_CELLS), 48
_SMALLEST_UNIT, _LARGEST_UNIT, _UNITS_WANTED = 2**15, 2**20, 64
_SHORTEST_WIDE_SEGMENT = 2000
_STATE_COST = 16  # in rows
_MAX_SEGMENT_FIELDS = 10 * 2**14  # 2.6 MB
_CLOSE_OUTER_BYTES = 128
# Narrower panels read memory in runs too short to stream, which only idle threads are worse than.
_NARROW_PANEL, _NARROWEST_PANEL = 512, 128
_SHORT_PANEL_VALUES = 2**14
_STREAMS = 16  # of memory, that a core can follow
_SEGMENT_STEP_DOWN = 8 * TERMS_PER_LANE


class Walk(NamedTuple):
    """How to go through a job. The last five are fields of `Variant`, if a block is wide enough."""

    cell_axis: int
    fields: Fields
    omit: Omit
    across: bool
    shared: bool = False
    short_rows: bool = False

    def variant(self, blocks: Inputs[Block]) -> tuple[Variant, Views]:
        """The variant that these blocks allow, and their arrays."""
        cells = blocks.pred.shape[CELL]
        is_strided = all(x.offsets is None or x.offsets.shape[CELL] == 1 for x in blocks.present)
        few_cells = min(cells, register_lanes()) if self.short_rows and cells in _FEW_CELLS else 0
        is_wide = cells >= ACROSS_MIN_CELLS or few_cells > 0
        across = self.across and is_wide and (is_strided or self.short_rows)
        shared, short_rows = self.shared and cells >= _SHARING_MODELS, across and self.short_rows
        encodings, views = feed.arguments(blocks, CELL if across else ROW)
        variant = Variant(
            *encodings, self.fields, self.omit, across, shared, short_rows, few_cells=few_cells
        )
        return variant, views


def walk_for(job: Job) -> Walk:
    (cell_axis, across), rows, omit = choose_cell_axis(job), job.shape[ROW], omit_of(job)
    pred, is_interleaved = job.inputs.pred, across or cell_axis == OUTPUT
    row_bytes = abs(pred.source.strides[pred.axes.index(ROW)])
    is_narrow = is_interleaved and job.shape[cell_axis] <= row_bytes <= _NARROW_ROW_BYTES
    is_short = 0 < rows <= (_SHORT_NARROW_ROWS if is_narrow else _SHORT_ROWS)
    # Unless the rows are very few, loading a row's outputs together beats gathering the models.
    across |= (
        is_short and is_narrow and rows >= _FEW_ROWS and job.shape[cell_axis] in _FEW_CELLS[1:]
    )
    if is_short and not across:
        widest = MODEL if job.shape[MODEL] >= ACROSS_MIN_CELLS else OUTPUT
        if is_short := job.shape[widest] >= ACROSS_MIN_CELLS:
            cell_axis, across = widest, True
    if not across and job.shape[cell_axis] in _FEW_CELLS:
        # Down such rows each value would be loaded alone, where one load can take a row's cells.
        step = abs(pred.source.strides[pred.axes.index(cell_axis)])
        across = is_short = 0 < step * max(VECTOR_STEPS) < row_bytes
    return Walk(
        cell_axis,
        job.layout.metrics.fields,
        omit,
        across,
        cell_axis == MODEL and omit != "pair",
        is_short,
    )


def add_blocks(before: Array | None, after: Array, blocks: Inputs[Block], walk: Walk) -> bool:
    """Write to `after` the states `before` with the rows added, and return whether it is finite.

    They are as in `StateArrays`, and may be one array.
    """
    variant, views = walk.variant(blocks)
    if variant.short_rows and before is after:
        before = after.copy()  # Its vectors overlap, and would add some rows twice.
    return add_views(
        task_kernel(Accumulate(variant)), variant, views._replace(before=before, after=after)
    )


def add_segments(after: Array, blocks: Inputs[Block], walk: Walk, rows: int) -> None:
    """Write a state for each so many rows, to an array shaped `(words, segments, cells)`."""
    if not walk.across and rows <= _SHORT_ROWS:
        walk = walk._replace(across=True, short_rows=True)
    (variant, views), (_, segments, cells) = walk.variant(blocks), after.shape
    panel = _STREAMS if variant.short_rows else variant.panel_cells
    unit_panels = max(1, _SMALLEST_UNIT // (min(cells, panel) * (rows + _STATE_COST)))
    units = -(-segments * max(1, cells // panel) // unit_panels)
    cuts, shared = Cuts(rows, panel, unit_panels), after[0].size * rows >= SHARED_FROM
    run_task(Accumulate(variant), units, cuts, views._replace(after=after), shared=shared)


def rows_for_one_thread(variant: Variant, cells: int) -> int:
    """With fewer rows than this, the work is not cut."""
    return -(-((SHARED_FROM >> (not variant.is_lean)) + _STATE_COST) // cells) - _STATE_COST


def add_views(kernel: Kernel, variant: Variant, views: Views) -> bool:
    (_, outers, cells), rows = views.after.shape, views.pred.shape[-1]
    if rows < rows_for_one_thread(variant, outers * cells):
        return not launch(kernel, call_words(1, Cuts(0, 0, 0)), views, shared=False)
    outer_stride, _, row_stride = map(abs, (0, 0, *views.pred.strides)[-3:])
    # Outers whose cells share cache lines must take their turns at rows that are still there.
    are_close = outers > 1 and outer_stride <= min(_CLOSE_OUTER_BYTES, row_stride)
    shape = outers, cells, rows, len(variant.fields)
    words, segments = _cut(*shape, variant.across, variant.short_rows, are_close, get_num_threads())
    if segments == 1:
        return not launch(kernel, words.copy(), views, shared=True)
    parts = np.empty((2 * len(variant.fields), segments * outers, cells))
    launch(kernel, words.copy(), views._replace(before=None, after=parts), shared=True)
    return merge_states(variant.fields, views.before, views.after, parts)


@functools.lru_cache(maxsize=64)
def _cut(
    outers: int,
    cells: int,
    rows: int,
    fields: int,
    across: bool,
    is_short: bool,
    are_close: bool,
    threads: int,
) -> tuple[Array, int]:
    """The words of the kernel's call, and the number of segments."""
    unit = min(max(outers * cells * rows // _UNITS_WANTED, _SMALLEST_UNIT), _LARGEST_UNIT)
    if is_short and (rows <= _SHORT_NARROW_ROWS or cells not in _FEW_CELLS):
        # A few outputs may be interleaved, and then all should find their panel in the cache.
        in_cache = _SHORT_PANEL_VALUES // (rows * min(outers, ACROSS_MIN_CELLS))
        segment_rows, segments, panel = rows, 1, max(in_cache, ACROSS_MIN_CELLS)
    else:
        panel = ACROSS_PANEL_CELLS if across else DOWN_PANEL_CELLS
        panel = min(panel, _NARROWEST_PANEL) if are_close else panel
        most_segments = max(1, _MAX_SEGMENT_FIELDS // (outers * cells * fields))
        wanted = ACROSS_BLOCK_ROWS if across and are_close else unit // min(cells, panel)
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
    panel_values = min(cells, panel) * min(rows, segment_rows)
    unit_panels = max(1, min(unit, 4 * _SMALLEST_UNIT) // panel_values)
    units = -(-segments * outers * max(1, cells // panel) // unit_panels)
    return call_words(units, Cuts(segment_rows, panel, unit_panels)), segments
