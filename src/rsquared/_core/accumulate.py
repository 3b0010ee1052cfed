"""The task that adds rows to states."""

from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import Value, Variable, loop, where
from . import long_rows, short_rows
from .panel import Panel, slot_names
from .reading import ROW
from .state_arrays import StateArrays
from .sweep import RowRange
from .tasks import NOT_FINITE, Views, flag_if
from .variant import ACROSS_MIN_CELLS, Variant


class Cuts(NamedTuple):
    """How a block is cut. With all of them 0, one unit does the whole."""

    segment_rows: Any
    panel_cells: Any
    unit_panels: Any


class Accumulate(NamedTuple):
    """Write to `after` the states `before` with the rows added; see `StateArrays`.

    `after` has one set of `(outer, cell)` states for each segment, joined along `outer`.
    """

    variant: Variant

    def _panels(self, given: Cuts, views: Views) -> Value:
        width = where(given.panel_cells > 0, given.panel_cells, self.variant.panel_cells)
        return simd.maximum(views.after.shape[-1] // width, 1)

    def working_bytes(self, given: Cuts, views: Views) -> Value:
        """Room for the widest panel, and for its last vector's spare lanes."""
        cells = views.after.shape[-1] // self._panels(given, views) + 4 * ACROSS_MIN_CELLS
        size: Value = cells * (0 if self.variant.short_rows else 8 * len(slot_names(self.variant)))
        return size

    def run(self, unit: Value, given: Cuts, views: Views, memory: Value) -> Value:
        (_, state_sets, cells), rows = views.after.shape, views.pred.shape[ROW]
        panels, is_cut = self._panels(given, views), given.unit_panels > 0
        segment_rows = where(is_cut, given.segment_rows, simd.maximum(rows, 1))
        segments = simd.maximum((rows + segment_rows - 1) // segment_rows, 1)
        outers = state_sets // segments
        add_rows_of = short_rows.add_rows_of if self.variant.short_rows else long_rows.add_rows_of

        first, finite = unit * given.unit_panels, Variable(simd.truth(True))
        stop = simd.minimum(where(is_cut, first + given.unit_panels, 2**62), state_sets * panels)
        # Outers take turns at a panel, while any values that they share are still in the cache.
        for turn in loop(first // outers, (stop + outers - 1) // outers):
            segment, panel = turn // panels, turn % panels
            if self.variant.short_rows:  # Short segments share cache lines, so they take turns too.
                segment, panel = turn % segments, turn // segments
            start = segment * segment_rows
            edges = [_edge(panel + each, panels, cells) for each in (0, 1)]
            own = simd.maximum(first - turn * outers, 0), simd.minimum(stop - turn * outers, outers)
            for outer in loop(*own):
                is_finite = add_rows_of(
                    self.variant,
                    Panel(memory, outer, *edges),
                    RowRange(views, start, simd.minimum(start + segment_rows, rows)),
                    StateArrays(views.before, views.after, segment * outers + outer),
                )
                finite.set(is_finite & finite.get())
        return flag_if(~finite.get(), NOT_FINITE)


def _edge(number: Value, panels: Value, cells: Value) -> Value:
    """Where a panel starts. Panels are near-equal, and all but the last are whole vectors."""
    return where(number < panels, (number * cells // panels) & -ACROSS_MIN_CELLS, cells)
