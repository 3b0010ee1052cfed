"""Take a panel through a few rows, with each vector of cells in registers from start to end.

With under a hundred rows or so, moving a state through a panel's memory costs more than its sums.
"""

from .._codegen import simd
from .._codegen.simd import DOUBLE, Value, Variable, loop, when
from . import prefetching
from .panel import Panel
from .reading import CELL, Position, Reader, readers_of
from .shifts import Shifts, first_shifts, with_block
from .state import TracedState, Wide, Wides, empty_state
from .state_arrays import StateArrays
from .sums import RowValues, add_rows, add_run, new_run, sum_names
from .sweep import RowRange
from .variant import TERMS_PER_RUN, Inputs, Variant


def add_rows_of(variant: Variant, panel: Panel, rows: RowRange, arrays: StateArrays) -> Value:
    """Return whether the states are finite."""
    lanes, finite = variant.lanes, Variable(simd.truth(True))

    def added(state: TracedState, cell: Value, block: RowRange) -> TracedState:
        cells = _Cells(variant, block, Position(panel.outer, cell, block.start))
        shifts = first_shifts(variant, state, cells.row, block.start, block.stop)
        count = simd.splat((block.stop - block.start).cast("sitofp", DOUBLE), lanes)
        return with_block(variant, state, shifts, cells.sums, count)

    def from_nothing(cell: Value) -> TracedState:
        return added(empty_state(variant.fields, lanes), cell, rows)

    def block_by_block(cell: Value) -> TracedState:
        state = Wides(arrays.read(variant.fields, cell, lanes, cell + lanes))
        for block in rows.cut(variant.block_rows):
            state.set(added(state.get(), cell, block))
        return state.get()

    # With nothing to merge, the states need no registers until the sums are done.
    is_brief = arrays.before.address.equals(0) & (rows.stop - rows.start <= variant.block_rows)
    for applies, state_of in ((is_brief, from_nothing), (~is_brief, block_by_block)):
        with when(applies):
            for first in loop(panel.first_cell, panel.stop_cell, lanes):
                # The last vector steps back over its neighbour, so no load passes the last cell.
                cell = simd.minimum(first, panel.stop_cell - lanes)
                finite.set(arrays.write(state_of(cell), cell, cell + lanes) & finite.get())
    return finite.get()


class _Cells:
    """The rows of one vector of cells."""

    def __init__(self, variant: Variant, block: RowRange, first: Position) -> None:
        self._variant, self._block, self._first = variant, block, first
        self._inputs = readers_of(variant, block.views)

    def _read(self, source: Reader, row: Value) -> Wide:
        at, lanes = self._first._replace(row=row), self._variant.lanes
        if source.encoding.scattered:
            return source.gather([at._replace(cell=at.cell + lane) for lane in range(lanes)])
        return source.read(at, CELL, lanes)

    def _scalar(self, source: Reader, row: Value) -> Wide:
        return source.scalar(self._first._replace(row=row))

    def row(self, row: Value) -> RowValues:
        return RowValues.of(self._inputs.map(lambda each: self._read(each, row)))

    def sums(self, shifts: Shifts) -> dict[str, Value]:
        variant, block, lanes = self._variant, self._block, self._variant.lanes
        true, pred, weight = self._inputs
        read = self._scalar if variant.shared else self._read  # A shared target's sums are scalars.
        if variant.shared and "true" in shifts:
            shifts = shifts | {"true": shifts["true"].first_lane()}

        def empty() -> dict[str, Variable]:
            target = new_run(sum_names(variant, "target"), 0 if variant.shared else lanes)
            return target | new_run(sum_names(variant, "model"), lanes)

        prefetch = prefetching.short_rows(pred, self._first, block.stop, lanes)
        totals = empty()
        for start in loop(block.start, block.stop, TERMS_PER_RUN):
            run = empty()
            for row in loop(start, simd.minimum(start + TERMS_PER_RUN, block.stop)):
                prefetch(row)
                vectors = Inputs(
                    read(true, row), self._read(pred, row), weight and read(weight, row)
                )
                add_rows(variant, run, shifts, RowValues.of(vectors))
            add_run(totals, run)
        return {name: simd.splat(total.get(), lanes) for name, total in totals.items()}
