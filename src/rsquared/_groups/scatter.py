"""Push each row to the running state of its group."""

import math
from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import INDEX, Value, Variable, loop
from .._core import running
from .._core.reading import Position, readers_of
from .._core.sums import RowValues
from .._core.tasks import BAD_WEIGHT, Views, flag_if
from .._core.variant import Variant
from .numbering import Codes, Coding
from .partitioning import CHUNK_ROWS, Dealt
from .records import Record, Records, segment_rows, vector_count

_RECORDS_AHEAD, _ROWS_AHEAD = 12, 96


class ScatterParameters(NamedTuple):
    records: Records
    panel_vectors: Any
    codes: Codes
    dealt: Dealt  # unused, unless the rows are the copies that a `Partition` made
    segment: Any  # that those belong to


class Scatter(NamedTuple):
    """A unit is one panel of one outer, over one segment of the rows or one dealt part."""

    variant: Variant
    lanes: int
    coding: Coding
    far: bool  # the records overflow the nearer caches

    def run(self, unit: Value, given: ScatterParameters, views: Views, memory: Value) -> Value:
        records, rows = given.records, views.pred.shape[2]
        vectors = vector_count(records.cells, self.lanes)
        panels = (vectors + given.panel_vectors - 1) // given.panel_vectors
        rest, first_vector = unit // panels, unit % panels * given.panel_vectors
        part, outer = rest // records.outers, rest % records.outers
        panel = first_vector, simd.minimum(first_vector + given.panel_vectors, vectors)
        if not self.coding.is_dealt:
            work = _Work(self, given, views, rest * vectors, outer, panel)
            work.push_all(*segment_rows(rows, part, records.segments), _ROWS_AHEAD)
            return work.flags.get()

        before = (given.segment * records.outers + outer) * vectors
        work, dealt = _Work(self, given, views, before, outer, panel), given.dealt
        for group in loop(part << dealt.shift, (part + 1) << dealt.shift):
            work.record(first_vector, group).prefetch()
        for chunk in loop(0, dealt.chunks):
            bounds = dealt.bounds_of(chunk) + 8 * part
            work.push_all(simd.load(bounds, INDEX), simd.load(bounds + 8, INDEX), CHUNK_ROWS)
        return work.flags.get()


class _Work:
    def __init__(
        self,
        task: Scatter,
        given: ScatterParameters,
        views: Views,
        vectors_before: Value,
        outer: Value,
        panel: tuple[Value, Value],
    ) -> None:
        self._task, self._given, self._inputs = task, given, readers_of(task.variant, views)
        self._vectors_before, self._outer, self._panel = vectors_before, outer, panel
        self._last_row = views.pred.shape[2] - 1
        self.flags = Variable(simd.index(0))

    def record(self, vector: Value, group: Value) -> Record:
        task, records = self._task, self._given.records
        first = (self._vectors_before + vector) * records.groups
        return Record(task.variant, task.lanes, records, first, group)

    def push_all(self, start: Value, stop: Value, rows_ahead: int) -> None:
        (variant, lanes, coding, far), readers = self._task, self._inputs
        codes, cells = self._given.codes, self._given.records.cells
        for row in loop(start, stop):
            at = Position(self._outer, self._panel[0] * max(1, lanes), row)
            if not lanes:
                coding.prefetch(codes, row + rows_ahead)
                for each in readers.present:
                    simd.prefetch(each.address(at._replace(row=row + rows_ahead)))
            weight = readers.weight and readers.weight.scalar(at).high
            if weight is not None:
                is_bad = ~((weight >= 0) & (weight < math.inf))
                self.flags.set(self.flags.get() | flag_if(is_bad, BAD_WEIGHT))
            group = coding.group_of(codes, row)
            for vector in loop(*self._panel) if lanes else self._panel[:1]:
                if far:
                    upcoming = simd.minimum(row + _RECORDS_AHEAD, self._last_row)
                    self.record(vector, coding.group_of(codes, upcoming)).prefetch()
                at = at._replace(cell=vector * max(1, lanes))
                true, pred = (x.read_cells(at, lanes, cells) for x in (readers.true, readers.pred))
                running.push(variant, self.record(vector, group), RowValues(true, pred, weight))
