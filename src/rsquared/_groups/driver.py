"""Accumulate a job by group."""

from collections.abc import Hashable

import numpy as np

from .._core.reading import CELL, ROW
from .._core.table import WORD
from .._core.variant import Inputs, Variant, encoding_of
from .._engine import feed
from .._engine.gaps import omit_of
from .._engine.limits import get_num_threads
from .._engine.tally import Tally, check_size
from .._engine.team import SHARED_FROM, aligned_zeros, run_task
from .._engine.tiles import choose_cell_axis
from .._inputs.blocks import Array, Block
from .._inputs.faults import missing_label, refuse_bad_weights, resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, Job
from .._inputs.sources import Index
from . import partitioning
from .codes import Codes, Coding, RowCodes
from .numbering import Numbering
from .partitioning import Dealt
from .records import LANES, Finish, FinishParameters, Records, record_words, vector_count
from .scatter import Scatter, ScatterParameters

# Each segment of rows has its own records, which cost about as much to start and merge as 64 rows.
_SEGMENT_ROWS_PER_GROUP, _HALVED_FROM_ROWS, _SMALLEST_SEGMENT = 512, 48, 2**14
_UNITS_WANTED = 64
_PANEL_VECTORS_ACROSS = 32
_NEAR_BYTES = 2**19
_FINISHED_AT_ONCE = 2**11
_NOT_DEALT = Dealt(0, 0, 0, 0)


class _CellRecords:
    """The records of a range of cells."""

    def __init__(self, variant: Variant, lanes: int, shape: tuple[int, ...], cells: Index) -> None:
        """`shape` counts the segments, outers, cells and groups."""
        segments, outers, width, groups = shape
        self._variant, self._lanes, self._cells = variant, lanes, cells
        self._vectors = vector_count(width, lanes)
        size = segments * outers * self._vectors * groups * max(1, lanes)
        hot, cold = map(len, record_words(variant))
        memory = aligned_zeros(size * (hot + cold))
        self._records = Records(memory, memory[size * hot :], *shape)
        self._vector_bytes = groups * 8 * hot * max(1, lanes)

    def add(self, blocks: Inputs[Block], codes: RowCodes, across: bool) -> int:
        """Return the flags of `Scatter`."""
        _, _, segments, outers, cells, groups = self._records
        if not partitioning.is_worth_it(
            blocks, outers * cells, groups, segments * outers * self._vectors
        ):
            return self._scatter(blocks, *codes.for_kernel(), across)
        flags = 0
        for copies, own, dealt, segment in partitioning.windows(blocks, codes, groups, segments):
            flags |= self._scatter(copies, partitioning.CODING, own, False, dealt, segment)
        return flags

    def _scatter(
        self,
        blocks: Inputs[Block],
        coding: Coding,
        codes: Codes,
        across: bool,
        dealt: Dealt = _NOT_DEALT,
        segment: int = 0,
    ) -> int:
        records, vectors, panel = self._records, self._vectors, 1
        sets = (dealt.parts or records.segments) * records.outers
        if across := across and self._lanes > 0:
            panel = min(vectors * sets // get_num_threads() or 1, vectors, _PANEL_VECTORS_ACROSS)
        encodings, views = feed.arguments(blocks, CELL if across else ROW)
        is_shared = blocks.true.shape[CELL] == 1
        variant = Variant(*encodings, self._variant.fields, self._variant.omit, False, is_shared)
        far = panel * self._vector_bytes > _NEAR_BYTES and not dealt.parts
        return run_task(
            Scatter(variant, self._lanes, coding, far, across),
            sets * -(-vectors // panel),
            ScatterParameters(records, panel, codes, dealt, segment),
            views,
            shared=records.outers * records.cells * blocks.pred.shape[ROW] >= SHARED_FROM // 8,
        )

    def finish(self, states: Array, outer_axis: int, adds: bool) -> bool:
        """Write or add to some states, and return whether those are finite."""
        records, own = self._records, states[:, :, *self._cells]
        own = own if outer_axis == MODEL else own.mT
        at_once = max(1, _FINISHED_AT_ONCE // records.segments)
        units = -(-records.outers * self._vectors * records.groups // at_once)
        given = FinishParameters(records, at_once, int(adds), own, *own.strides)
        return not run_task(Finish(self._variant, self._lanes), units, given)


def tally_by_group(job: Job) -> Tally:
    """The tally of the groups that have rows."""
    numbering = Numbering.of(job)
    states = states_by_group(job, numbering)
    counts, labels = states[WORD["count"]], numbering.groups.labels
    if np.count_nonzero(counts[:-1, 0, 0]) == len(labels) and not np.count_nonzero(counts[-1]):
        return Tally(states[:, :-1], job.layout._replace(groups=numbering.groups))
    has_rows = counts.any(axis=(1, 2))
    kept = np.count_nonzero(has_rows)
    found = numbering.groups.taken(has_rows[:-1], has_missing=bool(has_rows[-1]))
    states = states[:, :kept] if has_rows[:kept].all() else states.compress(has_rows, axis=1)
    return Tally(states, job.layout._replace(groups=found))


def states_by_group(job: Job, numbering: Numbering) -> Array:
    """States shaped `(words, groups + 1, models, outputs)`. The last have no label."""
    count = len(numbering.groups.labels) + 1
    check_size(count - 1, job.shape[MODEL], job.shape[OUTPUT], fields := job.layout.metrics.fields)
    cell_axis, across = choose_cell_axis(job)
    outer_axis = MODEL + OUTPUT - cell_axis

    tables: dict[Hashable, _CellRecords] = {}
    for piece, blocks in feed.pieces(job, cell_axis, across):
        outers, cells = (piece[axis].stop - piece[axis].start for axis in (outer_axis, cell_axis))
        # The lanes of a vector share their weight.
        lanes = LANES if cells > 1 and (not blocks.weight or blocks.weight.shape[CELL] == 1) else 0
        variant = Variant(
            *blocks.map(lambda x: encoding_of(x.values.dtype, 0)), fields, omit_of(job)
        )
        key = (piece[MODEL].start, piece[OUTPUT].start, outers, cells, record_words(variant))
        if key not in tables:
            shape = _segments(job, count), outers, cells, count
            tables[key] = _CellRecords(variant, lanes, shape, piece[:ROW])
        for rows, codes in numbering.of_rows(piece[ROW]):
            if tables[key].add(feed.rows_of(blocks, rows), codes, across):
                refuse_bad_weights(job)

    states = np.zeros((2 * len(fields), count, *job.shape[:ROW]))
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
    is_halved = cells <= LANES and groups <= min(
        rows // _HALVED_FROM_ROWS, partitioning.CACHED_GROUPS
    )
    segments = min(
        max(rows // (groups * _SEGMENT_ROWS_PER_GROUP), 1 + is_halved),
        rows // _SMALLEST_SEGMENT,
        _UNITS_WANTED // -(-cells // _PANEL_VECTORS_ACROSS),
    )
    return 1 << max(1, segments).bit_length() - 1
