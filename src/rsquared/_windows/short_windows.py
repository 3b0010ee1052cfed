"""R² of a window so short that summing it anew for each row is quicker than merging states.

The lanes of a vector are windows that end in consecutive rows.
"""

from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import DOUBLE, Value, Variable, loop
from .._core.reading import ROW, Position, Reader, address_in, readers_of
from .._core.shifts import Shifts, first_shifts, with_block
from .._core.state import empty_state
from .._core.sums import RowValues, add_rows, new_run, sum_names
from .._core.table import LEAN
from .._core.tasks import Views
from .._core.variant import Inputs, Variant
from .long_windows import scored

_LANES, _ROWS_AHEAD = 8, 128


class ShortWindowParameters(NamedTuple):
    window: Any
    min_rows: Any
    first_row: Any  # to be scored
    unit_rows: Any


class _Cell(NamedTuple):
    """Each method is about a vector of rows, from the given one on."""

    inputs: Inputs[Reader]
    origin: Position
    rows: Value

    def exist(self, row: Value) -> Value:
        numbers = simd.lane_numbers(_LANES) + row
        return (numbers >= 0) & (numbers < self.rows)

    def inside(self, row: Value) -> RowValues:
        return RowValues.of(self.inputs.map(lambda each: each.read(self.origin, ROW, _LANES, row)))

    def near_an_end(self, row: Value) -> RowValues:
        clamped = (simd.minimum(simd.maximum(row + x, 0), self.rows - 1) for x in range(_LANES))
        places = [self.origin._replace(row=each) for each in clamped]
        return RowValues.of(self.inputs.map(lambda each: each.gather(places)), self.exist(row))


class ShortWindows(NamedTuple):
    """Like `Windows`, for results whose rows are adjacent."""

    variant: Variant
    force_finite: bool

    def run(self, unit: Value, given: ShortWindowParameters, views: Views, memory: Value) -> Value:
        results, flags = views.after, Variable(simd.index(0))
        outers, cells, rows = results.shape
        origin = Position(unit // cells % outers, unit % cells, simd.index(0))
        cell = _Cell(readers_of(self.variant, views), origin, rows)
        start = given.first_row + unit // (cells * outers) * given.unit_rows
        for end in loop(start, simd.minimum(start + given.unit_rows, rows), _LANES):
            for each in cell.inputs.present:
                simd.prefetch(each.address_on(origin, end + _ROWS_AHEAD))
            address = address_in(results, origin) + 8 * end
            with simd.seldom((end + 1 < given.window) | (end + _LANES > rows)) as (rarely, usually):
                with usually:
                    simd.store(address, self._score(given, cell, end, flags, is_inside=True))
                with rarely:
                    scores = self._score(given, cell, end, flags, is_inside=False)
                    for lane in reversed(range(_LANES)):  # The real last row is written last.
                        place = simd.minimum(rows - 1 - end, lane)
                        simd.store(address + 8 * place, scores.lane(lane))
        return flags.get()

    def _score(
        self,
        given: ShortWindowParameters,
        cell: _Cell,
        end: Value,
        flags: Variable,
        *,
        is_inside: bool,
    ) -> Value:
        variant, first, empty = self.variant, end + 1 - given.window, empty_state(LEAN, _LANES)
        read = cell.inside if is_inside else cell.near_an_end

        def take_sums(shifts: Shifts) -> dict[str, Value]:
            sums = new_run([*sum_names(variant), *([] if is_inside else ["count"])], _LANES)
            for row in loop(first, end + 1):
                add_rows(variant, sums, shifts, read(row))
            return {name: each.get() for name, each in sums.items()}

        shifts = first_shifts(variant, empty, read, first, end + 1)
        length = simd.splat(given.window.cast("sitofp", DOUBLE), _LANES)
        state = with_block(variant, empty, shifts, take_sums, length)
        is_wanted = state["count"].high >= given.min_rows.cast("sitofp", DOUBLE)
        return scored(state, self.force_finite, is_wanted, cell.exist(end), flags)
