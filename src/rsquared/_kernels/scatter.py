"""Push each row to the running state of its group."""

from typing import Any, NamedTuple

from . import running, simd
from .arguments import View
from .partition import CHUNK_ROWS, Codes, Coding, Dealt
from .reading import ROW, Position
from .records import LANES, Record, Records, push_four, segment_rows, vector_count
from .simd import INDEX, Value, Variable, loop
from .sums import Rows
from .sweep import as_rows, inputs_of
from .tasks import flag_if
from .variant import Variant

BAD_WEIGHT = 1

_RECORDS_AHEAD, _ROWS_AHEAD = 12, 96


class ScatterPlan(NamedTuple):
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

    def plan_type(self) -> Any:
        return ScatterPlan

    def run(self, unit: Value, plan: ScatterPlan, views: tuple[View, ...]) -> Value:
        records, rows = plan.records, views[1].shape[2]
        vectors = vector_count(records.cells, self.lanes)
        panels = (vectors + plan.panel_vectors - 1) // plan.panel_vectors
        rest, first_vector = unit // panels, unit % panels * plan.panel_vectors
        part, outer = rest // records.outers, rest % records.outers
        panel = first_vector, simd.minimum(first_vector + plan.panel_vectors, vectors)
        if not self.coding.is_dealt:
            work = _Work(self, plan, views, rest * vectors, outer, panel)
            work.push_all(*segment_rows(rows, part, records.segments), _ROWS_AHEAD)
            return work.flags.get()

        before = (plan.segment * records.outers + outer) * vectors
        work, dealt = _Work(self, plan, views, before, outer, panel), plan.dealt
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
        plan: ScatterPlan,
        views: tuple[View, ...],
        vectors_before: Value,
        outer: Value,
        panel: tuple[Value, Value],
    ) -> None:
        self._task, self._plan, self._inputs = task, plan, inputs_of(task.variant, views)
        self._vectors_before, self._outer, self._panel = vectors_before, outer, panel
        self._last_row = views[1].shape[2] - 1
        self.flags = Variable(simd.index(0))

    def record(self, vector: Value, group: Value) -> Record:
        task, records = self._task, self._plan.records
        first = (self._vectors_before + vector) * records.groups
        return Record(task.variant, task.lanes, records, first, group)

    def _at(self, vector: Value, row: Value | int) -> Position:
        return Position(self._outer, vector * max(1, self._task.lanes), simd.index(0) + row)

    def _group(self, row: Value) -> Value:
        return self._task.coding.group_of(self._plan.codes, row)

    def _fetch_record(self, vector: Value, row: Value) -> None:
        if self._task.far:
            upcoming = simd.minimum(row + _RECORDS_AHEAD, self._last_row)
            self.record(vector, self._group(upcoming)).prefetch()

    def _check(self, weight: Value | None) -> None:
        if weight is not None:
            is_bad = ~((weight >= 0) & (weight < float("inf")))
            self.flags.set(self.flags.get() | flag_if(is_bad, BAD_WEIGHT))

    def push_all(self, start: Value, stop: Value, rows_ahead: int) -> None:
        if not self._task.lanes:
            whole = start + ((stop - start) & -LANES)
            for row in loop(start, whole, LANES):
                self._push_four(row, rows_ahead)
            start = whole
        self._push_each(start, stop)

    def _push_each(self, start: Value, stop: Value) -> None:
        (variant, lanes, *_), (true, pred, *weights) = self._task, self._inputs
        for row in loop(start, stop):
            weight = weights[0].scalar(self._at(self._panel[0], row)).high if weights else None
            self._check(weight)
            group, cells = self._group(row), self._plan.records.cells
            for vector in loop(*self._panel) if lanes else self._panel[:1]:
                self._fetch_record(vector, row)
                pair = [x.read_cells(self._at(vector, row), lanes, cells) for x in (true, pred)]
                running.push(variant, self.record(vector, group), Rows(pair[0], pair[1], weight))

    def _push_four(self, row: Value, rows_ahead: int) -> None:
        cell, first = self._panel[0], self._at(self._panel[0], 0)
        self._task.coding.prefetch(self._plan.codes, row + rows_ahead)
        for each in self._inputs:
            simd.prefetch(each.address_on(first, row + rows_ahead))
        for lane in range(LANES):
            self._fetch_record(cell, row + lane)
        rows = as_rows([each.read(first, ROW, LANES, row) for each in self._inputs])
        self._check(rows.weight)
        records = [self.record(cell, self._group(row + lane)) for lane in range(LANES)]
        push_four(self._task.variant, records, rows, lambda: self._push_each(row, row + LANES))
