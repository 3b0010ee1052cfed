"""Deal rows out by ranges of their groups, so that threads can take a range each."""

from typing import Any, NamedTuple

from llvmlite import ir

from . import simd
from .arguments import View
from .reading import ROW, Position
from .simd import INDEX, Value, Variable, loop
from .sweep import inputs_of
from .variant import Variant

CHUNK_ROWS, MOST_PARTS = 2**14, 128

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_ROWS_AHEAD = 256


class Codes(NamedTuple):
    codes: Any  # one integer for each row, adjacent
    table: Any  # the group of each code as an int32, at this address plus four times the code


class Coding(NamedTuple):
    size: int
    signed: bool
    is_dealt: bool = False  # the codes are the groups themselves

    def group_of(self, codes: Codes, row: Value) -> Value:
        code = simd.load(codes.codes + row * self.size, ir.IntType(8 * self.size))
        code = code.cast("sext" if self.signed else "zext", INDEX)
        return code if self.is_dealt else simd.load_unsigned(codes.table + 4 * code, 4)

    def prefetch(self, codes: Codes, row: Value) -> None:
        simd.prefetch(codes.codes + row * self.size)


class Dealt(NamedTuple):
    shift: Any  # from a group to its part
    parts: Any
    chunks: Any
    bounds: Any  # shaped (chunks, parts + 1): the row where each part of each chunk begins

    def bounds_of(self, chunk: Value) -> Value:
        address: Value = self.bounds + 8 * chunk * (self.parts + 1)
        return address


class Copy(NamedTuple):
    """An array in C order, of the dtype of an input."""

    address: Any
    outers: Any
    cells: Any
    rows: Any


class PartitionPlan(NamedTuple):
    codes: Codes
    dealt: Dealt
    groups: Any  # gets the group of each row of the copies, as an int32
    true: Copy
    pred: Copy
    weight: Copy


class Partition(NamedTuple):
    """A unit copies a chunk of rows part by part. Each group's rows keep their order."""

    variant: Variant
    coding: Coding

    def plan_type(self) -> Any:
        return PartitionPlan

    def run(self, unit: Value, plan: PartitionPlan, views: tuple[View, ...]) -> None:
        start = unit * CHUNK_ROWS
        count = simd.minimum(views[1].shape[2] - start, CHUNK_ROWS)
        places, groups = simd.stack_words(CHUNK_ROWS // 4), simd.stack_words(CHUNK_ROWS // 2)
        self._place(plan, unit, count, places, groups)

        def deal(source: Value, stride: Value | int, copy: Value, size: int) -> None:
            for step in loop(0, count):
                simd.prefetch(source + (step + _ROWS_AHEAD) * stride)
                item = simd.load(source + step * stride, ir.IntType(8 * size))
                simd.store(copy + simd.load_unsigned(places + 2 * step, 2) * size, item)

        deal(groups, 4, plan.groups + 4 * start, 4)
        copies = plan.true, plan.pred, plan.weight
        for each, copy in zip(inputs_of(self.variant, views), copies, strict=False):
            for column in loop(0, copy.outers * copy.cells):
                source = each.address(Position(column // copy.cells, column % copy.cells, start))
                target = copy.address + (column * copy.rows + start) * each.encoding.size
                deal(source, each.values.strides[ROW], target, each.encoding.size)

    def _place(
        self, plan: PartitionPlan, chunk: Value, count: Value, places: Value, groups: Value
    ) -> None:
        """Write a chunk's bounds, and the group of each row and its place in the chunk."""
        dealt, start, ends = plan.dealt, chunk * CHUNK_ROWS, simd.stack_words(MOST_PARTS)

        def take_place(group: Value) -> Value:
            address = ends + 8 * (group >> dealt.shift)
            simd.store(address, (place := simd.load(address, INDEX)) + 1)
            return place

        for part in loop(0, dealt.parts):
            simd.store(ends + 8 * part, simd.index(0))
        for step in loop(0, count):
            self.coding.prefetch(plan.codes, start + step + _ROWS_AHEAD)
            take_place(group := self.coding.group_of(plan.codes, start + step))
            simd.store(groups + 4 * step, group.cast("trunc", _INT32))

        bounds, total = dealt.bounds_of(chunk), Variable(simd.index(0))
        for part in loop(0, dealt.parts):
            first, length = total.get(), simd.load(ends + 8 * part, INDEX)
            simd.store(ends + 8 * part, first)
            simd.store(bounds + 8 * part, start + first)
            total.set(first + length)
        simd.store(bounds + 8 * dealt.parts, start + count)

        for step in loop(0, count):
            # No processor foresees the writes to the copies, which are out of order.
            simd.prefetch(plan.groups + 4 * (start + step))
            for copy, each in ((plan.true, self.variant.true), (plan.pred, self.variant.pred)):
                simd.prefetch(copy.address + (start + step) * each.size)
            place = take_place(simd.load_unsigned(groups + 4 * step, 4))
            simd.store(places + 2 * step, place.cast("trunc", _INT16))
