"""Accumulate a job by group."""

import math
import os
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .._inputs.blocks import Array, Block
from .._inputs.faults import missing_label, refuse_bad_weights, resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, ROW, Job
from .._inputs.sources import Index
from .._kernels.addresses import address_kernel
from .._kernels.scatter import (
    LANES,
    Finish,
    FinishPlan,
    Records,
    Scatter,
    ScatterPlan,
    record_words,
    vector_count,
)
from .._kernels.state import WORD, word_count
from .._kernels.variant import Variant
from . import feed, tasks
from .numbering import Codes, Numbering
from .pool import get_num_threads
from .tiles import choose_cell_axis
from .units import SHARED_FROM

# A state and a record, and the copy that is made if some groups turn out to be empty.
BYTES_PER_CELL = 640
# Each segment of rows has its own records, which cost about as much to merge as 32 rows.
_SEGMENT_ROWS_PER_GROUP, _SMALLEST_SEGMENT = 512, 2**16
_UNITS_WANTED = 64
_PANEL_VECTORS_ACROSS = 32
_NEAR_BYTES, _SHARE_BYTES = 2**19, 2**15
_FINISHED_AT_ONCE = 2**11


def check_size(groups: int, models: int, outputs: int) -> None:
    """Refuse a table at once, where the system might grant its memory and later kill us."""
    needed = groups * models * outputs * BYTES_PER_CELL
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if needed > memory:
            raise ValueError(
                f"a table of {groups:,} groups × {models:,} models × {outputs:,} outputs needs "
                f"{needed / 2**30:,.1f} GiB, and this machine has {memory / 2**30:,.1f}. Use "
                "fewer groups, or score fewer models at a time"
            )


class _Table(NamedTuple):
    """The records of a range of cells."""

    finish: Finish
    records: Records
    cells: Index


def states_by_group(job: Job, numbering: Numbering, nan_policy: str) -> Array:
    """Full states shaped `(words, groups + 1, models, outputs)`. The last have no label."""
    count = len(numbering.groups.labels) + 1
    check_size(count - 1, *job.shape[:ROW])
    cell_axis, across = choose_cell_axis(job)
    outer_axis = MODEL + OUTPUT - cell_axis

    tables: dict[Hashable, _Table] = {}
    for piece, blocks in feed.pieces(job, cell_axis, across):
        encodings, _ = feed.arguments(blocks, lane_axis=1)
        variant = Variant(*encodings, full=True, omit=nan_policy == "omit")
        outers, cells = (piece[axis].stop - piece[axis].start for axis in (outer_axis, cell_axis))
        # The lanes of a vector share their weight.
        lanes = LANES if cells > 1 and all(x.values.shape[1] == 1 for x in blocks[2:]) else 0
        key = (piece[MODEL].start, piece[OUTPUT].start, outers, cells, *record_words(variant)[0])
        if key not in tables:
            records = _new_records(variant, lanes, outers, cells, count, job)
            tables[key] = _Table(Finish(variant, lanes), records, piece[:ROW])
        for rows, codes in numbering.of_rows(piece[ROW]):
            parts = [feed.rows_of(each, rows) for each in blocks]
            if _scatter(variant, lanes, tables[key].records, parts, codes, across):
                refuse_bad_weights(job)

    states = np.zeros((word_count(full=True), count, *job.shape[:ROW]))
    finite = True
    while tables:
        finite &= _finish(tables.popitem()[1], states, (outer_axis, cell_axis))
    unlabelled = states[:, -1]
    if unlabelled[WORD["count"]].any():
        if nan_policy == "raise":
            raise missing_label(job, numbering.rows_without_label())
        unlabelled[WORD["true_mean"] :, unlabelled[WORD["count"]] > 0] = np.nan
        if nan_policy == "omit":
            unlabelled[:] = 0
    if not finite:
        resolve_non_finite(states, job.layout, nan_policy, job)
    return states


def _new_records(
    variant: Variant, lanes: int, outers: int, cells: int, groups: int, job: Job
) -> Records:
    """Segments follow from the shape alone, so that any number of threads gives the same bits."""
    rows, vectors = job.shape[ROW], outers * vector_count(cells, lanes)
    segments = min(
        rows // max(groups * _SEGMENT_ROWS_PER_GROUP, _SMALLEST_SEGMENT),
        _UNITS_WANTED // -(-math.prod(job.shape[:ROW]) // _PANEL_VECTORS_ACROSS),
    )
    segments = 1 << max(1, segments).bit_length() - 1
    size = segments * vectors * groups * max(1, lanes)
    hot, cold = (tasks.aligned_zeros(size * len(words)) for words in record_words(variant))
    return Records(hot, cold, segments, outers, cells, groups)


def _scatter(
    variant: Variant, lanes: int, records: Records, blocks: list[Block], codes: Codes, across: bool
) -> int:
    vectors, dtype = vector_count(records.cells, lanes), codes.codes.dtype
    group_bytes = 8 * max(1, lanes) * len(record_words(variant)[0])
    panel = min(vectors, _PANEL_VECTORS_ACROSS) if across and lanes else 1
    units = records.segments * records.outers * -(-vectors // panel)
    # Each group's rows keep their order, so sharing out the groups changes no bit.
    shares = min(get_num_threads() // units or 1, records.groups * group_bytes // _SHARE_BYTES or 1)
    far = shares > 1 or (records.groups * group_bytes > _NEAR_BYTES and panel == 1)
    table = address_kernel()(codes.table) - 4 * codes.least
    return tasks.run(
        Scatter(variant, lanes, dtype.itemsize, dtype.kind == "i", far),
        units * shares,
        ScatterPlan(records, panel, shares, codes.codes, codes.codes.strides[0], table),
        *feed.arguments(blocks, lane_axis=1)[1],
        shared=records.outers * records.cells * len(codes.codes) >= SHARED_FROM // 8,
    )


def _finish(table: _Table, states: Array, order: tuple[int, int]) -> bool:
    finish, records, cells = table
    own = states[:, :, cells[MODEL], cells[OUTPUT]].transpose(0, 1, *(2 + each for each in order))
    count = records.outers * vector_count(records.cells, finish.lanes) * records.groups
    at_once = max(1, _FINISHED_AT_ONCE // records.segments)
    plan = FinishPlan(records, at_once, own, *own.strides)
    return not tasks.run(finish, -(-count // at_once), plan)
