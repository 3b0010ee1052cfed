"""What one thread of a GPU does. Its share of the input is a job for the CPU's own traced code."""

from typing import Any, NamedTuple

from llvmlite import ir

from .._codegen import cuda, simd
from .._codegen.numba_internals import View
from .._codegen.simd import Value, Variable, loop, when, where
from .._core.reading import Position, Reader, address_in
from .._core.short_rows import CellRows
from .._core.state import TracedState, Wides, empty_state, from_words, merge, to_words
from .._core.sweep import RowRange
from .._core.table import Fields
from .._core.tasks import Views
from .._core.variant import Encoding, Variant
from .threads import BLOCK_THREADS, Deal

_GUIDE_ROWS = 4


class Strided(NamedTuple):
    address: Any
    outer_stride: Any
    cell_stride: Any
    row_stride: Any


class _Thread(NamedTuple):
    deal: Deal
    segment: Value
    first: Position  # its first cell and row
    rows: Value  # 0 for a thread past the last column
    place: Value  # of its column in the tile
    slot: Value

    @classmethod
    def of(cls, deal: Deal) -> "_Thread":
        thread, block = cuda.thread_in_block(), cuda.block_in_grid()
        slot = thread // deal.slot_step % deal.slots
        place = where(deal.slot_step.equals(1), thread // deal.slots, thread % deal.tile_columns)
        # Blocks that run at one time have the same rows, and so find the target in the cache.
        rest, column = block // deal.tiles, block % deal.tiles * deal.tile_columns + place
        segment, start = rest // deal.outers, rest // deal.outers * deal.segment_rows
        length = simd.minimum(deal.rows - start, deal.segment_rows)
        rows = where(column < deal.columns, (length - slot + deal.slots - 1) // deal.slots, 0)
        first = Position(rest % deal.outers, column, start + slot)
        return cls(deal, segment, first, rows, place, slot)

    def view(self, array: Strided) -> View:
        """Its own cells and rows, numbered from 0."""
        address = address_in(View(array.address, None, array[1:]), self.first)
        steps = array.cell_stride * self.deal.lane_step, array.row_stride * self.deal.slots
        return View(address, None, (simd.index(0), *steps))

    def write(self, state: TracedState, states: Value, cell: Value) -> None:
        """Merge the states of all slots in a tree, and store that unless `cell` is -1.

        `states` is shaped `(words, segments, outers, cells)`.
        """
        deal, fields, words = self.deal, tuple(state), 2 * len(state)
        board = cuda.shared_floats(words * BLOCK_THREADS // 2)
        total, left, done = Wides(state), Variable(deal.slots), Variable(deal.slots < 2)
        for _ in loop(0, BLOCK_THREADS, until=done):
            kept = (left.get() + 1) >> 1
            spot = (
                where(self.slot < kept, self.slot, self.slot - kept) * deal.tile_columns
                + self.place
            )
            spots = [board(spot + word * (BLOCK_THREADS // 2)) for word in range(words)]
            with when((self.slot >= kept) & (self.slot < left.get())):
                for each, word in zip(spots, to_words(total.get()), strict=True):
                    each.set(word)
            cuda.wait_for_block()
            with when(self.slot + kept < left.get()):
                total.set(merge(total.get(), from_words(fields, [each.get() for each in spots])))
            cuda.wait_for_block()
            left.set(kept)
            done.set(kept < 2)

        with when(self.slot.equals(0) & (self.rows > 0) & (cell >= 0)):
            first = states + 8 * (
                (self.segment * deal.outers + self.first.outer) * deal.cells + cell
            )
            for at, word in enumerate(to_words(total.get())):
                simd.store(first + 8 * at * deal.segments * deal.outers * deal.cells, word)


class SumParameters(NamedTuple):
    deal: Deal
    states: Any
    true: Strided
    pred: Strided
    weight: Strided
    mask: Strided  # of the target, if its encoding has one


class SumRows(NamedTuple):
    """Write a state for each segment of each cell."""

    variant: Variant
    lanes: int
    unroll: int

    def run(self, given: SumParameters) -> None:
        variant, thread, zero = self.variant, _Thread.of(given.deal), simd.index(0)
        views = Views(*map(thread.view, (given.true, given.pred, given.weight, given.mask)))
        empty = empty_state(variant.fields, self.lanes)

        def first(count: Value, unroll: int) -> CellRows:
            block = RowRange(views, zero, count)
            return CellRows(variant, block, Position(zero, zero, zero), self.lanes, unroll)

        # One row is too poor a shift: some thread of most blocks would have to sum again.
        guide = first(simd.minimum(thread.rows, _GUIDE_ROWS), _GUIDE_ROWS).added_to(empty)
        state = first(thread.rows, self.unroll).added_to(empty, guide)
        for lane in loop(0, self.lanes):
            words = [simd.emit("extract_element", x, lane) for x in to_words(state)]
            column, step = thread.first.cell, given.deal.lane_step
            is_own = (column < step) | lane.equals(self.lanes - 1)  # Else another took it too.
            cell = where(is_own, column + lane * step, -1)
            thread.write(from_words(variant.fields, words), given.states, cell)


class MergeParameters(NamedTuple):
    deal: Deal
    parts: Any  # shaped (words, segments, cells)
    states: Any


class MergeSegments(NamedTuple):
    fields: Fields

    def run(self, given: MergeParameters) -> None:
        deal, thread, total = given.deal, _Thread.of(given.deal), Wides(empty_state(self.fields))
        for step in loop(0, thread.rows):
            first = given.parts + 8 * (
                (thread.slot + step * deal.slots) * deal.cells + thread.first.cell
            )
            size = 8 * deal.rows * deal.cells
            words = [simd.load(first + at * size) for at in range(2 * len(self.fields))]
            total.set(merge(total.get(), from_words(self.fields, words)))
        thread.write(total.get(), given.states, thread.first.cell)


class MarkParameters(NamedTuple):
    deal: Deal
    pred: Strided
    mask: Strided


class MarkGaps(NamedTuple):
    """Set the bytes of a mask, which broadcasts to the predictions, where those are missing."""

    encoding: Encoding

    def run(self, given: MarkParameters) -> None:
        thread, zero = _Thread.of(given.deal), simd.index(0)
        values, mask = thread.view(given.pred), thread.view(given.mask)
        for row in loop(0, thread.rows):
            value = (
                Reader(self.encoding, values, values).scalar(at := Position(zero, zero, row)).high
            )
            with when(value.differs(value)):
                simd.store(address_in(mask, at), simd.constant(1, 0, ir.IntType(8)))
