"""Accumulate a job by group."""

import os
from collections.abc import Hashable

import numpy as np

from .._inputs.blocks import Array, Block
from .._inputs.faults import missing_label, refuse_bad_weights, resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, ROW, Job
from .._inputs.sources import Index
from .._kernels.finishing import Finish, FinishPlan
from .._kernels.partition import Codes, Coding, Dealt
from .._kernels.records import LANES, Records, record_words, vector_count
from .._kernels.scatter import Scatter, ScatterPlan
from .._kernels.state import WORD, word_count
from .._kernels.variant import Variant
from . import dealing, feed, tasks
from .gaps import omit_of
from .limits import get_num_threads
from .numbering import Numbering, RowCodes
from .tiles import choose_cell_axis
from .units import SHARED_FROM

# A state and a record, and the copy that is made if some groups turn out to be empty.
BYTES_PER_CELL = 640
# Each segment of rows has its own records, which cost about as much to start and merge as 64 rows.
_SEGMENT_ROWS_PER_GROUP, _HALVED_FROM_ROWS, _SMALLEST_SEGMENT = 512, 48, 2**14
_UNITS_WANTED = 64
_PANEL_VECTORS_ACROSS = 32
_NEAR_BYTES = 2**19
_FINISHED_AT_ONCE = 2**11
_SMALL_TABLE = 2**26  # bytes
_NOT_DEALT = Dealt(0, 0, 0, 0)


def check_size(groups: int, models: int, outputs: int) -> None:
    """Refuse a table at once, where the system might grant its memory and later kill us."""
    needed = groups * models * outputs * BYTES_PER_CELL
    if needed > _SMALL_TABLE and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if needed > memory:
            raise ValueError(
                f"a table of {groups:,} groups × {models:,} models × {outputs:,} outputs needs "
                f"{needed / 2**30:,.1f} GiB, and this machine has {memory / 2**30:,.1f}. Use "
                "fewer groups, or score fewer models at a time"
            )


class _Table:
    """The records of a range of cells."""

    def __init__(self, variant: Variant, lanes: int, shape: tuple[int, ...], cells: Index) -> None:
        """`shape` counts the segments, outers, cells and groups."""
        segments, outers, width, groups = shape
        self._variant, self._lanes, self._cells = variant, lanes, cells
        self._vectors = vector_count(width, lanes)
        size = segments * outers * self._vectors * groups * max(1, lanes)
        hot, cold = map(len, record_words(variant))
        memory = tasks.aligned_zeros(size * (hot + cold))
        self._records = Records(memory, memory[size * hot :], *shape)
        self._vector_bytes = groups * 8 * hot * max(1, lanes)

    def add(self, blocks: list[Block], codes: RowCodes, across: bool) -> int:
        """Return the flags of `Scatter`."""
        _, _, segments, outers, cells, groups = self._records
        if not dealing.is_worth_it(
            blocks, outers * cells, groups, segments * outers * self._vectors
        ):
            return self._scatter(blocks, *codes.for_kernel(), across)
        flags = 0
        for copies, own, dealt, segment in dealing.windows(blocks, codes, groups, segments):
            flags |= self._scatter(copies, dealing.CODING, own, False, dealt, segment)
        return flags

    def _scatter(
        self,
        blocks: list[Block],
        coding: Coding,
        codes: Codes,
        across: bool,
        dealt: Dealt = _NOT_DEALT,
        segment: int = 0,
    ) -> int:
        records, vectors, panel = self._records, self._vectors, 1
        sets = (dealt.parts or records.segments) * records.outers
        if across and self._lanes:
            panel = min(vectors * sets // get_num_threads() or 1, vectors, _PANEL_VECTORS_ACROSS)
        encodings, arrays = feed.arguments(blocks, lane_axis=1 if self._lanes else 2)
        variant = Variant(*encodings, full=True, omit=self._variant.omit)
        far = panel * self._vector_bytes > _NEAR_BYTES and not dealt.parts
        return tasks.run(
            Scatter(variant, self._lanes, coding, far),
            sets * -(-vectors // panel),
            ScatterPlan(records, panel, codes, dealt, segment),
            *arrays,
            shared=records.outers * records.cells * blocks[1].shape[2] >= SHARED_FROM // 8,
        )

    def finish(self, states: Array, outer_axis: int, adds: bool) -> bool:
        """Write or add to some states, and return whether those are finite."""
        records, own = self._records, states[:, :, *self._cells]
        own = own if outer_axis == MODEL else own.mT
        at_once = max(1, _FINISHED_AT_ONCE // records.segments)
        units = -(-records.outers * self._vectors * records.groups // at_once)
        plan = FinishPlan(records, at_once, int(adds), own, *own.strides)
        return not tasks.run(Finish(self._variant, self._lanes), units, plan)


def states_by_group(job: Job, numbering: Numbering) -> Array:
    """Full states shaped `(words, groups + 1, models, outputs)`. The last have no label."""
    count = len(numbering.groups.labels) + 1
    check_size(count - 1, *job.shape[:ROW])
    cell_axis, across = choose_cell_axis(job)
    outer_axis = MODEL + OUTPUT - cell_axis

    tables: dict[Hashable, _Table] = {}
    for piece, blocks in feed.pieces(job, cell_axis, across):
        outers, cells = (piece[axis].stop - piece[axis].start for axis in (outer_axis, cell_axis))
        # The lanes of a vector share their weight.
        lanes = LANES if cells > 1 and all(x.shape[1] == 1 for x in blocks[2:]) else 0
        variant = Variant(*feed.arguments(blocks, 2)[0], full=True, omit=omit_of(job))
        key = (piece[MODEL].start, piece[OUTPUT].start, outers, cells, record_words(variant))
        if key not in tables:
            shape = _segments(job, count), outers, cells, count
            tables[key] = _Table(variant, lanes, shape, piece[:ROW])
        for rows, codes in numbering.of_rows(piece[ROW]):
            if tables[key].add([feed.rows_of(each, rows) for each in blocks], codes, across):
                refuse_bad_weights(job)

    states = np.zeros((word_count(full=True), count, *job.shape[:ROW]))
    finite, adds = True, len(tables) > 1
    while tables:
        finite &= tables.popitem()[1].finish(states, outer_axis, adds)
    unlabelled = states[:, -1]
    if np.count_nonzero(unlabelled[WORD["count"]]):
        if job.nan_policy == "raise":
            raise missing_label(job, numbering.rows_without_label())
        unlabelled[WORD["true_mean"] :, unlabelled[WORD["count"]] > 0] = np.nan
        if job.nan_policy != "propagate":
            unlabelled[:] = 0
    if not finite:
        resolve_non_finite(states, job.layout, job.nan_policy, job)
    return states


def _segments(job: Job, groups: int) -> int:
    """They follow from the shape alone, so that any number of threads gives the same bits."""
    cells, rows = job.shape[MODEL] * job.shape[OUTPUT], job.shape[ROW]
    is_halved = cells <= LANES and groups <= min(rows // _HALVED_FROM_ROWS, dealing.CACHED_GROUPS)
    segments = min(
        max(rows // (groups * _SEGMENT_ROWS_PER_GROUP), 1 + is_halved),
        rows // _SMALLEST_SEGMENT,
        _UNITS_WANTED // -(-cells // _PANEL_VECTORS_ACROSS),
    )
    return 1 << max(1, segments).bit_length() - 1
