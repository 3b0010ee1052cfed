"""One pass that takes some sums by group: scatter the rows to records, and finish those."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._core.reading import CELL, ROW
from .._core.table import Fields
from .._core.tasks import NO_VIEWS
from .._core.variant import Inputs, Variant, encoding_of
from .._engine import feed
from .._engine.gaps import omit_of
from .._engine.limits import get_num_threads
from .._engine.plans import dispatch_job
from .._engine.team import LATER, SHARED_FROM, Call, aligned_zeros
from .._engine.tiles import choose_cell_axis
from .._inputs.blocks import Array, Block
from .._inputs.faults import refuse_bad_weights
from .._inputs.job import MODEL, OUTPUT, Job
from . import partitioning
from .codes import OWN_GROUPS, Codes, Coding, RowCodes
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


def sums_by_group(job: Job, numbering: Numbering, fields: Fields) -> tuple[Array, bool]:
    """States shaped `(words, groups + 1, models, outputs)`, and whether they are finite."""
    count = len(numbering.groups.labels) + 1
    if job.shape[ROW] < partitioning.FEWEST_ROWS and (own := numbering.in_one_piece()):
        coding, codes = own.for_kernel()
        if found := dispatch_job(_Request(fields, job.nan_policy, coding, count), job, codes):
            return found  # type: ignore[no-any-return]

    cell_axis, across = choose_cell_axis(job)
    tables: dict[Hashable, tuple[_Table, Array, Any]] = {}
    for piece, blocks in feed.pieces(job, cell_axis, across):
        table = _Table.of(job, blocks, cell_axis, piece, fields, count)
        key = piece[MODEL].start, piece[OUTPUT].start, table.records, record_words(table.variant)
        if key not in tables:
            tables[key] = table, table.new_memory(), piece[:ROW]
        for rows, own in numbering.of_rows(piece[ROW]):
            if table.add(tables[key][1], feed.rows_of(blocks, rows), own, across):
                refuse_bad_weights(job)

    states = np.zeros((2 * len(fields), count, *job.shape[:ROW]))
    flags, adds = 0, len(tables) > 1
    while tables:
        table, memory, cells = tables.popitem()[1]
        part = states[:, :, *cells]
        flags |= table.finishing(part, cell_axis, adds).run(NO_VIEWS, memory, part)
    return states, not flags


class _Table(NamedTuple):
    """How the records of a range of cells are laid out, and the calls that work on them."""

    variant: Variant
    lanes: int
    records: Records
    vectors: int
    words: int

    @classmethod
    def of(
        cls,
        job: Job,
        blocks: Inputs[Block],
        cell_axis: int,
        piece: Any,
        fields: Fields,
        groups: int,
    ) -> _Table:
        outers, cells = (piece[x].stop - piece[x].start for x in feed.axis_order(cell_axis)[:ROW])
        # The lanes of a vector share their weight.
        lanes = LANES if cells > 1 and (not blocks.weight or blocks.weight.shape[CELL] == 1) else 0
        encodings = blocks.map(lambda each: encoding_of(each.values.dtype, 0))
        variant, segments = Variant(*encodings, fields, omit_of(job)), _segments(job, groups)
        vectors, (hot, cold) = vector_count(cells, lanes), map(len, record_words(variant))
        size = segments * outers * vectors * groups * max(1, lanes)
        records = Records(LATER, 8 * size * hot, segments, outers, cells, groups)
        return cls(variant, lanes, records, vectors, size * (hot + cold))

    def new_memory(self) -> Array:
        return aligned_zeros(self.words)

    def add(self, memory: Array, blocks: Inputs[Block], codes: RowCodes, across: bool) -> int:
        """Return the flags of `Scatter`."""
        *_, segments, outers, cells, groups = self.records
        units, flags = segments * outers * self.vectors, 0
        if not partitioning.is_worth_it(blocks, outers * cells, groups, units):
            coding, own = codes.for_kernel()
            call, views = self.scattering(blocks, coding, across)
            return call.run(views, memory, *own)
        for copies, own, dealt, segment in partitioning.windows(blocks, codes, groups, segments):
            call, views = self.scattering(copies, OWN_GROUPS, False, dealt, segment)
            flags |= call.run(views, memory, *own)
        return flags

    def scattering(
        self,
        blocks: Inputs[Block],
        coding: Coding,
        across: bool,
        dealt: Dealt = _NOT_DEALT,
        segment: int = 0,
    ) -> tuple[Call, Any]:
        """A call that takes the memory and the `Codes`, and the views of the blocks."""
        records, vectors, panel = self.records, self.vectors, 1
        sets = (dealt.parts or records.segments) * records.outers
        if across := across and self.lanes > 0:
            panel = min(vectors * sets // get_num_threads() or 1, vectors, _PANEL_VECTORS_ACROSS)
        encodings, views = feed.arguments(blocks, CELL if across else ROW)
        is_shared = blocks.true.shape[CELL] == 1
        variant = Variant(*encodings, self.variant.fields, self.variant.omit, False, is_shared)
        vector_bytes = records.hot_bytes // (records.segments * records.outers * vectors)
        far = panel * vector_bytes > _NEAR_BYTES and not dealt.parts
        call = Call(
            Scatter(variant, self.lanes, coding, far, across),
            sets * -(-vectors // panel),
            ScatterParameters(records, panel, Codes(LATER, LATER), dealt, segment),
            shared=records.outers * records.cells * blocks.pred.shape[ROW] >= SHARED_FROM // 8,
        )
        return call, views

    def finishing(self, states: Array, cell_axis: int, adds: bool) -> Call:
        """A call that takes the memory, and writes or adds to states laid out like these."""
        records, strides = self.records, (states.mT if cell_axis == MODEL else states).strides
        at_once = max(1, _FINISHED_AT_ONCE // records.segments)
        units = -(-records.outers * self.vectors * records.groups // at_once)
        given = FinishParameters(records, at_once, int(adds), LATER, *strides)
        return Call(Finish(self.variant, self.lanes), units, given)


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


class _Request(NamedTuple):
    """Its plans are given `Codes`. They do as `sums_by_group`, but give None for a bad weight."""

    fields: Fields
    nan_policy: str
    coding: Coding
    groups: int
    takes_any_length: bool = False
    names_models: bool = False

    def plan(self, job: Job) -> _Plan:
        return _Plan(self, job)


class _Plan:
    def __init__(self, request: _Request, job: Job) -> None:
        cell_axis, across = choose_cell_axis(job)
        ((piece, blocks),) = feed.pieces(job, cell_axis, across)
        self._table = table = _Table.of(
            job, blocks, cell_axis, piece, request.fields, request.groups
        )
        self._shape = 2 * len(request.fields), request.groups, *job.shape[:ROW]
        self._reorder = feed.reorderer(job, cell_axis)
        self._scatter, _ = table.scattering(blocks, request.coding, across)
        self._finish = table.finishing(np.empty(self._shape), cell_axis, adds=False)

    def run(self, true: Any, pred: Any, weight: Any, held: Codes) -> tuple[Array, bool] | None:
        memory, states = self._table.new_memory(), np.empty(self._shape)
        if self._scatter.run(self._reorder(true, pred, weight) + NO_VIEWS[3:], memory, *held):
            return None
        return states, not self._finish.run(NO_VIEWS, memory, states)
