"""Deal rows out by ranges of their groups, so that threads can take a range each."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from .._codegen import simd
from .._codegen.simd import INDEX, Value, Variable, loop
from .._core.reading import ROW, Position, readers_of
from .._core.table import LEAN
from .._core.tasks import Views
from .._core.variant import Inputs, Variant
from .._engine import feed
from .._engine.limits import get_num_threads
from .._engine.team import run_task
from .._inputs.blocks import Block
from .codes import Codes, Coding, RowCodes
from .records import segment_rows

CHUNK_ROWS, MOST_PARTS = 2**14, 128

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_ROWS_AHEAD = 256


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


class PartitionParameters(NamedTuple):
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

    def working_bytes(self, given: PartitionParameters, views: Views) -> Value:
        return simd.index(6 * CHUNK_ROWS)

    def run(self, unit: Value, given: PartitionParameters, views: Views, memory: Value) -> None:
        start = unit * CHUNK_ROWS
        count = simd.minimum(views.pred.shape[2] - start, CHUNK_ROWS)
        places, groups = memory, memory + 2 * CHUNK_ROWS
        self._place(given, unit, count, places, groups)

        def deal(source: Value, stride: Value | int, copy: Value, size: int) -> None:
            for step in loop(0, count):
                simd.prefetch(source + (step + _ROWS_AHEAD) * stride)
                item = simd.load(source + step * stride, ir.IntType(8 * size))
                simd.store(copy + simd.load_unsigned(places + 2 * step, 2) * size, item)

        deal(groups, 4, given.groups + 4 * start, 4)
        copies = given.true, given.pred, given.weight
        for each, copy in zip(readers_of(self.variant, views).present, copies, strict=False):
            for column in loop(0, copy.outers * copy.cells):
                source = each.address(Position(column // copy.cells, column % copy.cells, start))
                target = copy.address + (column * copy.rows + start) * each.encoding.size
                deal(source, each.values.strides[ROW], target, each.encoding.size)

    def _place(
        self, given: PartitionParameters, chunk: Value, count: Value, places: Value, groups: Value
    ) -> None:
        """Write a chunk's bounds, and the group of each row and its place in the chunk."""
        dealt, start, ends = given.dealt, chunk * CHUNK_ROWS, simd.stack_words(MOST_PARTS)

        def take_place(group: Value) -> Value:
            address = ends + 8 * (group >> dealt.shift)
            simd.store(address, (place := simd.load(address, INDEX)) + 1)
            return place

        for part in loop(0, dealt.parts):
            simd.store(ends + 8 * part, simd.index(0))
        for step in loop(0, count):
            self.coding.prefetch(given.codes, start + step + _ROWS_AHEAD)
            take_place(group := self.coding.group_of(given.codes, start + step))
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
            simd.prefetch(given.groups + 4 * (start + step))
            for copy, each in ((given.true, self.variant.true), (given.pred, self.variant.pred)):
                simd.prefetch(copy.address + (start + step) * each.size)
            place = take_place(simd.load_unsigned(groups + 4 * step, 4))
            simd.store(places + 2 * step, place.cast("trunc", _INT16))


_MOST_CELLS, _FEWEST_GROUPS, FEWEST_ROWS = 16, 2**10, 2**16
# With more groups, their records outgrow the cache. With fewer, dealing triples the work.
CACHED_GROUPS = 50_000
_WINDOW_ROWS_PER_GROUP, _SHORTEST_WINDOW, _MOST_COPIED_VALUES = 32, 2**19, 2**23


def is_worth_it(blocks: Inputs[Block], cells: int, groups: int, units: int) -> bool:
    """`units` are those that threads could share without it."""
    return (
        groups >= _FEWEST_GROUPS
        and cells <= _MOST_CELLS
        and blocks.pred.shape[ROW] >= FEWEST_ROWS
        and all(each.mask is None for each in blocks.present)
        and get_num_threads() >= units * (4 if groups <= CACHED_GROUPS else 2)
    )


def windows(
    blocks: Inputs[Block], codes: RowCodes, groups: int, segments: int
) -> Iterator[tuple[Inputs[Block], Codes, Dealt, int]]:
    """Copies of some rows of one segment, with its number. Each overwrites the last."""
    rows = len(codes.codes)
    longest = _MOST_COPIED_VALUES // sum(math.prod(each.shape[:2]) for each in blocks.present)
    window = min(max(_WINDOW_ROWS_PER_GROUP * groups, _SHORTEST_WINDOW), longest, rows)
    shift = ((groups - 1) // MOST_PARTS).bit_length()
    parts = ((groups - 1) >> shift) + 1

    copies = blocks.map(lambda each: np.empty((*each.shape[:2], window), each.values.dtype))
    described = [Copy(each, *each.shape) for each in (copies.present * 2)[:3]]
    found, bounds = np.empty(window, np.int32), np.empty((window // CHUNK_ROWS + 1, parts + 1), int)
    for segment in range(segments):
        first, last = segment_rows(rows, segment, segments)
        for start in range(first, last, window):
            span = slice(start, min(start + window, last))
            dealt = Dealt(shift, parts, -(-(span.stop - start) // CHUNK_ROWS), bounds)
            encodings, views = feed.arguments(feed.rows_of(blocks, span), ROW)
            coding, own = codes._replace(codes=codes.codes[span]).for_kernel()
            given = PartitionParameters(own, dealt, found, *described)
            run_task(Partition(Variant(*encodings, LEAN), coding), dealt.chunks, given, views)
            yield (
                feed.rows_of(copies.map(Block), slice(0, span.stop - start)),
                Codes(found, 0),
                dealt,
                segment,
            )
