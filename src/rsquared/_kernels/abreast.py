"""Take a panel through a few rows, with each vector of cells in registers from start to end.

With under a hundred rows or so, moving a state through a panel's memory costs more than its sums.
"""

from . import prefetching, simd
from .absorb import Shifts, absorb, first_shifts
from .panel import Panel
from .reading import CELL, Input, Position
from .simd import DOUBLE, Value, Variable, loop, when
from .state import State, Wide, Wides, empty_state
from .stored import Passage
from .sums import Rows, add_rows, add_run, new_run, sum_names
from .sweep import Block, as_rows, inputs_of
from .variant import TERMS_PER_RUN, Variant


def add_rows_of(variant: Variant, panel: Panel, rows: Block, passage: Passage) -> Value:
    """Return whether the states are finite."""
    lanes, finite = variant.lanes, Variable(simd.truth(True))

    def added(state: State, cell: Value, block: Block) -> State:
        cells = _Cells(variant, block, Position(panel.outer, cell, block.start))
        shifts = first_shifts(variant, state, cells.row, block.start, block.stop)
        count = simd.splat((block.stop - block.start).cast("sitofp", DOUBLE), lanes)
        return absorb(variant, state, shifts, cells.sums, count)

    def from_nothing(cell: Value) -> State:
        return added(empty_state(variant.full, lanes), cell, rows)

    def block_by_block(cell: Value) -> State:
        state = Wides(passage.read(variant.full, cell, lanes, cell + lanes))
        for block in rows.cut(variant.block_rows):
            state.set(added(state.get(), cell, block))
        return state.get()

    # With nothing to merge, the states need no registers until the sums are done.
    is_brief = passage.before.address.equals(0) & (rows.stop - rows.start <= variant.block_rows)
    for applies, state_of in ((is_brief, from_nothing), (~is_brief, block_by_block)):
        with when(applies):
            for first in loop(panel.first_cell, panel.stop_cell, lanes):
                # The last vector steps back over its neighbour, so no load passes the last cell.
                cell = simd.minimum(first, panel.stop_cell - lanes)
                finite.set(passage.write(state_of(cell), cell, cell + lanes) & finite.get())
    return finite.get()


class _Cells:
    """The rows of one vector of cells."""

    def __init__(self, variant: Variant, block: Block, first: Position) -> None:
        self._variant, self._block, self._first = variant, block, first
        self._inputs = inputs_of(variant, block.views)

    def _read(self, source: Input, row: Value) -> Wide:
        at, lanes = self._first._replace(row=row), self._variant.lanes
        if source.encoding.scattered:
            return source.gather([at._replace(cell=at.cell + lane) for lane in range(lanes)])
        return source.read(at, CELL, lanes)

    def _scalar(self, source: Input, row: Value) -> Wide:
        return source.scalar(self._first._replace(row=row))

    def row(self, row: Value) -> Rows:
        return as_rows([self._read(each, row) for each in self._inputs])

    def sums(self, shifts: Shifts) -> dict[str, Value]:
        variant, block, lanes = self._variant, self._block, self._variant.lanes
        read = [self._read] * len(self._inputs)
        if variant.shared:  # Its sums are scalars.
            read[::2] = [self._scalar] * len(read[::2])
            shifts = shifts | {"true": shifts["true"].first_lane()}

        def empty() -> dict[str, Variable]:
            target = new_run(sum_names(variant, "target"), 0 if variant.shared else lanes)
            return target | new_run(sum_names(variant, "model"), lanes)

        prefetch = prefetching.abreast(self._inputs[1], self._first, block.stop, lanes)
        totals = empty()
        for start in loop(block.start, block.stop, TERMS_PER_RUN):
            run = empty()
            for row in loop(start, simd.minimum(start + TERMS_PER_RUN, block.stop)):
                prefetch(row)
                vectors = [how(each, row) for how, each in zip(read, self._inputs, strict=True)]
                add_rows(variant, run, shifts, as_rows(vectors))
            add_run(totals, run)
        return {name: simd.splat(total.get(), lanes) for name, total in totals.items()}
