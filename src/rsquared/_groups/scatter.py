"""Push each row to the running state of its group."""

import functools
import itertools
import math
from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import INDEX, Value, Variable, loop, when
from .._core import running
from .._core.reading import Position, Reader, readers_of
from .._core.state import Wide
from .._core.sums import RowValues
from .._core.tasks import BAD_WEIGHT, Views, flag_if
from .._core.variant import Inputs, Variant
from .codes import Codes, Coding
from .partitioning import CHUNK_ROWS, Dealt
from .records import Record, Records, has_runs, segment_rows, vector_count

_RECORDS_AHEAD, _ROWS_AHEAD = 24, 128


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
    across: bool  # a panel has several vectors, and the steps of the encodings are between cells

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

    def _columns(self, vector: Value) -> Inputs[list[Reader]]:
        """Of each input, a reader for each lane that has found its column already."""
        lanes, zero = max(1, self._task.lanes), simd.index(0)
        cells = [
            simd.minimum(vector * lanes + x, self._given.records.cells - 1) for x in range(lanes)
        ]
        true, pred, weight = self._inputs.map(
            lambda each: [each.column(Position(self._outer, cell, zero)) for cell in cells]
        )
        return Inputs(true[:1] if self._task.variant.shared else true, pred, weight and weight[:1])

    def _down(self, columns: Inputs[list[Reader]], row: Value) -> RowValues:
        def read(own: list[Reader]) -> list[Wide]:
            return [each.scalar_on(Position.origin(), row) for each in own]

        def packed(values: list[Wide]) -> Wide:
            if not (lanes := self._task.lanes):
                return values[0]
            words = zip(*values * (lanes // len(values)), strict=True)
            return Wide(*(None if each[0] is None else simd.pack(each) for each in words))

        true, pred, weight = columns.map(read)
        return RowValues(packed(true), packed(pred), weight[0].high if weight else None)

    def _across(self, vector: Value, row: Value) -> RowValues:
        lanes, readers = self._task.lanes, self._inputs
        at, cells = Position(self._outer, vector * lanes, row), self._given.records.cells
        true, pred = (each.read_cells(at, lanes, cells) for each in (readers.true, readers.pred))
        return RowValues(true, pred, readers.weight and readers.weight.scalar(at).high)

    def _visit(self, vector: Value, row: Value, values: RowValues) -> tuple[Record, RowValues]:
        coding, codes = self._task.coding, self._given.codes
        if values.weight is not None:
            is_bad = ~((values.weight >= 0) & (values.weight < math.inf))
            self.flags.set(self.flags.get() | flag_if(is_bad, BAD_WEIGHT))
        if self._task.far:
            upcoming = simd.minimum(row + _RECORDS_AHEAD, self._last_row)
            self.record(vector, coding.group_of(codes, upcoming)).prefetch()
        return self.record(vector, coding.group_of(codes, row)), values

    def push_all(self, start: Value, stop: Value, rows_ahead: int) -> None:
        variant, (cell, _) = self._task.variant, self._panel
        if self._task.across:
            for row in loop(start, stop):
                for vector in loop(*self._panel):
                    record, values = self._visit(vector, row, self._across(vector, row))
                    if has_runs(variant):
                        running.push(variant, record, values)
                    else:
                        record.add_for_good(values)
            return

        columns = self._columns(cell)

        def visit(row: Value) -> tuple[Record, RowValues]:
            return self._visit(cell, row, self._down(columns, row))

        if not has_runs(variant):
            for row in loop(start, stop):
                Record.add_for_good(*visit(row))
            return

        # The inner loop leaves for the rare row that ends a run, and so keeps its registers.
        first, done = Variable(start), Variable(start >= stop)
        for _ in loop(0, 2**62, until=done):
            is_spent = Variable(simd.truth(False))
            for row in loop(first.get(), stop, until=is_spent):
                self._task.coding.prefetch(self._given.codes, row + rows_ahead)
                for each in itertools.chain(*columns.present):
                    simd.prefetch(each.address_on(Position.origin(), row + rows_ahead))
                first.set(row + 1)
                running.try_to_add(
                    variant,
                    *visit(row),
                    functools.partial(is_spent.set, simd.truth(True)),
                )
            with when(is_spent.get()):
                running.settle_and_add(variant, *visit(first.get() - 1))
            done.set(first.get() >= stop)
