"""R² of a window so short that summing it anew for each row is quicker than merging states.

The lanes of a vector are windows that end in consecutive rows.
"""

from typing import Any, NamedTuple

from . import simd
from .absorb import Shifts, absorb, first_shifts
from .arguments import View
from .reading import ROW, Input, Position, address_in
from .simd import DOUBLE, Value, Variable, loop
from .state import empty_state
from .sums import Rows, add_rows, new_run, sum_names
from .sweep import as_rows, inputs_of
from .variant import Variant
from .windows import scored

LONGEST_WINDOW = 24

_LANES, _ROWS_AHEAD = 8, 128


class ShortWindowPlan(NamedTuple):
    window: Any
    min_rows: Any
    first_row: Any  # to be scored
    unit_rows: Any


class _Cell(NamedTuple):
    """Each method is about a vector of rows, from the given one on."""

    inputs: list[Input]
    origin: Position
    rows: Value

    def exist(self, row: Value) -> Value:
        numbers = simd.lane_numbers(_LANES) + row
        return (numbers >= 0) & (numbers < self.rows)

    def inside(self, row: Value) -> Rows:
        return as_rows([each.read(self.origin, ROW, _LANES, row) for each in self.inputs])

    def near_an_end(self, row: Value) -> Rows:
        clamped = (simd.minimum(simd.maximum(row + x, 0), self.rows - 1) for x in range(_LANES))
        places = [self.origin._replace(row=each) for each in clamped]
        vectors = [each.gather(places) for each in self.inputs]
        return as_rows(vectors)._replace(in_range=self.exist(row))


class ShortWindows(NamedTuple):
    """The views are those of `Windows`, but the results have adjacent rows."""

    variant: Variant
    force_finite: bool

    def plan_type(self) -> Any:
        return ShortWindowPlan

    def run(self, unit: Value, plan: ShortWindowPlan, views: tuple[View, ...]) -> Value:
        results, flags = views[6], Variable(simd.index(0))
        outers, cells, rows = results.shape
        origin = Position(unit // cells % outers, unit % cells, simd.index(0))
        cell = _Cell(inputs_of(self.variant, views), origin, rows)
        start = plan.first_row + unit // (cells * outers) * plan.unit_rows
        for end in loop(start, simd.minimum(start + plan.unit_rows, rows), _LANES):
            for each in cell.inputs:
                simd.prefetch(each.address_on(origin, end + _ROWS_AHEAD))
            address = address_in(results, origin) + 8 * end
            with simd.seldom((end + 1 < plan.window) | (end + _LANES > rows)) as (rarely, usually):
                with usually:
                    simd.store(address, self._score(plan, cell, end, flags, is_inside=True))
                with rarely:
                    scores = self._score(plan, cell, end, flags, is_inside=False)
                    for lane in reversed(range(_LANES)):  # The real last row is written last.
                        place = simd.minimum(rows - 1 - end, lane)
                        simd.store(address + 8 * place, scores.lane(lane))
        return flags.get()

    def _score(
        self, plan: ShortWindowPlan, cell: _Cell, end: Value, flags: Variable, *, is_inside: bool
    ) -> Value:
        variant, first, empty = self.variant, end + 1 - plan.window, empty_state(False, _LANES)
        read = cell.inside if is_inside else cell.near_an_end

        def take_sums(shifts: Shifts) -> dict[str, Value]:
            sums = new_run([*sum_names(variant), *([] if is_inside else ["count"])], _LANES)
            for row in loop(first, end + 1):
                add_rows(variant, sums, shifts, read(row))
            return {name: each.get() for name, each in sums.items()}

        shifts = first_shifts(variant, empty, read, first, end + 1)
        length = simd.splat(plan.window.cast("sitofp", DOUBLE), _LANES)
        state = absorb(variant, empty, shifts, take_sums, length)
        is_wanted = state["count"].high >= plan.min_rows.cast("sitofp", DOUBLE)
        return scored(state, self.force_finite, is_wanted, cell.exist(end), flags)
