"""Walk a block of the inputs in the order that suits their layout, and take its sums."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import Value, Variable, loop, when
from . import prefetching
from .panel import CellVector, Panel
from .reading import CELL, ROW, Position, Reader, readers_of
from .state import Wide
from .sums import NONZERO_FLAGS, Part, RowValues, add_rows, add_run, combiner, new_run, sum_names
from .tasks import Views
from .variant import BANDS, TERMS_PER_RUN, Inputs, Variant, register_lanes


class RowRange(NamedTuple):
    views: Views
    start: Any
    stop: Any

    def cut(self, length: int) -> Iterator[RowRange]:
        """A `loop` over its parts."""
        for start in loop(self.start, self.stop, length):
            yield RowRange(self.views, start, simd.minimum(start + length, self.stop))


def sweep(variant: Variant, panel: Panel, block: RowRange, first: Value, stop: Value) -> None:
    """Take the block's sums for the vectors of cells from `first` to `stop`."""
    part: Part = "model" if variant.shared else "both"
    if variant.shared and "count" in variant.fields:
        _share_target(variant, panel, block, first, stop)
    for index in loop(first, stop):
        for name in sum_names(variant, part):
            CellVector(variant, panel, index)[name] = 0.0
    (_sweep_across if variant.across else _sweep_down)(variant, panel, block, first, stop, part)


def _share_target(
    variant: Variant, panel: Panel, block: RowRange, first: Value, stop: Value
) -> None:
    """Sum the target once, and give its sums and their shift to every vector."""
    shifts = CellVector(variant, panel, first, lane=0).shifts()
    walker = variant
    if variant.across:
        # The steps are those between cells, but the target is summed down its rows.
        walker = variant._replace(
            true=variant.true._replace(step=None, mask_step=None),
            weight=variant.weight and variant.weight._replace(step=None, mask_step=None),
        )
    (totals,) = _sum_cells(walker, panel, block, panel.first_cell, [shifts], "target")
    for index in loop(first, stop):
        vector = CellVector(variant, panel, index)
        vector.set_wide("true_shift", shifts["true"])
        for name, total in totals.items():
            vector[name] = total


def _from_memory(inputs: Inputs[Reader], part: Part) -> list[Reader]:
    """The inputs that this part is the first to read, and so should prefetch."""
    return {"target": inputs.of_target, "model": [inputs.pred], "both": inputs.present}[part]


def _sweep_down(
    variant: Variant, panel: Panel, block: RowRange, first: Value, stop: Value, part: Part
) -> None:
    at_once = variant.cells_at_once
    for index in loop(first, stop):
        vector = CellVector(variant, panel, index)
        for lane in loop(0, vector.cell_count, at_once):
            cells = [CellVector(variant, panel, index, lane + each) for each in range(at_once)]
            shifts = [cell.shifts() for cell in cells]
            totals = _sum_cells(variant, panel, block, vector.first_cell + lane, shifts, part)
            for cell, sums in zip(cells, totals, strict=True):
                for name, total in sums.items():
                    cell[name] = total


def _sum_cells(
    variant: Variant,
    panel: Panel,
    block: RowRange,
    first_cell: Value,
    shifts: Sequence[dict[str, Wide]],
    part: Part,
) -> list[dict[str, Value]]:
    inputs, length = readers_of(variant, block.views), block.stop - block.start
    starts = [
        Position(panel.outer, simd.minimum(first_cell + each, panel.stop_cell - 1), block.start)
        for each in range(len(shifts))
    ]
    streams = [(each, start) for each in _from_memory(inputs, part) for start in starts]
    prefetchers = [
        prefetching.down(variant, panel, *stream, length, alone=len(streams) == 1)
        for stream in streams
    ]
    return sum_down(variant, inputs, starts, length, shifts, part, prefetchers)


def sum_down(
    variant: Variant,
    inputs: Inputs[Reader],
    starts: Sequence[Position],
    length: Value,
    shifts: Sequence[dict[str, Wide]],
    part: Part,
    prefetchers: Sequence[prefetching.Prefetch] = (),
) -> list[dict[str, Value]]:
    """The sums of `length` rows from each start, with consecutive rows in the lanes."""
    names, lanes = sum_names(variant, part), variant.lanes
    # Flags share one register for each cell, or four cells' sums would not fit beside them.
    flags = [name for name in names if name in NONZERO_FLAGS]

    def empty_sums() -> list[dict[str, Variable]]:
        return [
            new_run(names, lanes) | new_run(flags, min(lanes, register_lanes())) for _ in starts
        ]

    sums = empty_sums()

    def add(
        targets: list[dict[str, Variable]],
        read: Callable[[Reader, Position], Wide],
        in_range: Value | None = None,
    ) -> None:
        # Cells summed together share their target and weights.
        first = inputs.map(lambda each: read(each, starts[0]))
        for start, cell_sums, cell_shifts in zip(starts, targets, shifts, strict=True):
            vectors = first if start is starts[0] else first._replace(pred=read(inputs.pred, start))
            add_rows(variant, cell_sums, cell_shifts, RowValues.of(vectors, in_range))

    whole = length & -lanes
    for run_start in loop(0, whole, TERMS_PER_RUN * lanes):
        runs, run_stop = empty_sums(), simd.minimum(run_start + TERMS_PER_RUN * lanes, whole)
        for row in loop(run_start, run_stop, lanes):
            for prefetch in prefetchers:
                prefetch(row, (run_start + run_stop) >> 1)
            add(runs, functools.partial(Reader.read, axis=ROW, lanes=lanes, rows_on=row))
        for cell_sums, run in zip(sums, runs, strict=True):
            add_run(cell_sums, run)
    with when(whole < length):
        read_last = functools.partial(Reader.read_last, lanes=lanes, rows_on=whole, length=length)
        add(sums, read_last, in_range=simd.lane_numbers(lanes) < length - whole)
    return [
        {name: simd.fold(total.get(), combiner(name)) for name, total in cell_sums.items()}
        for cell_sums in sums
    ]


def _sweep_across(
    variant: Variant, panel: Panel, block: RowRange, first: Value, stop: Value, part: Part
) -> None:
    """With neighbouring cells in the lanes, a few rows at a time cross the whole panel.

    They come one from each band of the block, so that even short rows make long streams.
    """
    inputs, lanes = readers_of(variant, block.views), variant.lanes
    band = (block.stop - block.start) // BANDS
    streams = [each for each in _from_memory(inputs, part) if each.encoding.step != 0]

    def add(start: Value, bands: int) -> None:
        def read(cell: Value, number: int) -> Inputs[Wide]:
            at = Position(panel.outer, cell, start)
            return inputs.map(lambda each: each.read(at, CELL, lanes, band * number))

        # What all cells share is read once, outside the loop over them. LLVM drops unused reads.
        shared = [read(panel.first_cell, number) for number in range(bands * variant.shared)]
        common = CellVector(variant, panel, first).shifts() if variant.shared else {}
        common.pop("pred", None)
        lookers = [prefetching.across(panel, each, block.start, band, start) for each in streams]
        for index in loop(first, stop):
            vector = CellVector(variant, panel, index)
            sums = new_run(sum_names(variant, part), lanes)
            shifts, cell = vector.shifts() | common, vector.first_cell
            upcoming = [look(cell) for look in lookers]
            for number in range(bands):
                for source, address in zip(streams, upcoming, strict=True):
                    simd.prefetch(address + band * number * source.values.strides[ROW])
                vectors = read(cell, number)
                vectors = shared[number]._replace(pred=vectors.pred) if shared else vectors
                add_rows(variant, sums, shifts, RowValues.of(vectors))
            for name, total in sums.items():
                vector[name] = combiner(name)(vector[name], total.get())

    for start in loop(block.start, block.start + band):
        add(start, BANDS)
    for start in loop(block.start + band * BANDS, block.stop):
        add(start, 1)
