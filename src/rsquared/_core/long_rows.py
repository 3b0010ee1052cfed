"""Take a panel through any number of rows, a block at a time: shift, sum and merge."""

from .._codegen import simd
from .._codegen.simd import Value, Variable, loop, when, where
from .panel import CellVector, Panel
from .reading import Position, readers_of
from .shifts import MAX_ATTEMPTS, attempt, first_shifts
from .state_arrays import StateArrays
from .sums import RowValues, sum_names
from .sweep import RowRange, sweep
from .variant import Variant


def add_rows_of(variant: Variant, panel: Panel, rows: RowRange, arrays: StateArrays) -> Value:
    """Return whether the states are finite."""
    width = variant.vector_cells
    vector_count = (panel.stop_cell - panel.first_cell + (width - 1)) // width
    for index in loop(0, vector_count):
        vector = CellVector(variant, panel, index)
        vector.set_state(arrays.read(variant.fields, vector.first_cell, width, panel.stop_cell))

    for block in rows.cut(variant.block_rows):
        for index in loop(0, vector_count):
            _choose_shifts(variant, panel, block, CellVector(variant, panel, index))
        _add_block(variant, panel, block, vector_count)

    finite = Variable(simd.truth(True))
    for index in loop(0, vector_count):
        vector = CellVector(variant, panel, index)
        finite.set(arrays.write(vector.state(), vector.first_cell, panel.stop_cell) & finite.get())
    return finite.get()


def _choose_shifts(variant: Variant, panel: Panel, block: RowRange, vector: CellVector) -> None:
    def read_row(row: Value) -> RowValues:
        lanes = range(variant.vector_cells)
        cells = [simd.minimum(vector.first_cell + lane, panel.stop_cell - 1) for lane in lanes]
        positions = [Position(panel.outer, cell, row) for cell in cells]
        return RowValues.of(
            readers_of(variant, block.views).map(lambda each: each.gather(positions))
        )

    vector.set_shifts(first_shifts(variant, vector.state(), read_row, block.start, block.stop))


def _add_block(variant: Variant, panel: Panel, block: RowRange, vector_count: Value) -> None:
    """Sweep every vector at first; after that, only one that lost digits."""
    merged_vectors = Variable(simd.index(0))
    attempts = Variable(simd.index(0))
    stop = Variable(vector_count)
    done = Variable(simd.truth(False))
    for _ in loop(0, 2**62, until=done):
        sweep(variant, panel, block, merged_vectors.get(), stop.get())
        failed = Variable(simd.truth(False))
        for index in loop(merged_vectors.get(), vector_count, until=failed):
            accepted = _merge_sums(
                variant, CellVector(variant, panel, index), block, attempts.get()
            )
            merged_vectors.set(where(accepted, index + 1, index))
            attempts.set(where(accepted, 0, attempts.get() + 1))
            failed.set(~accepted)
        stop.set(merged_vectors.get() + 1)
        done.set(~failed.get())


def _merge_sums(variant: Variant, vector: CellVector, block: RowRange, attempts: Value) -> Value:
    """Merge a vector's sums into its states and return true, or improve its shifts and false."""
    width = variant.vector_cells
    sums = {name: vector[name] for name in sum_names(variant)}
    row_count = simd.splat((block.stop - block.start).cast("sitofp", simd.DOUBLE), width)
    merged, lost, shifts = attempt(variant, vector.state(), sums, vector.shifts(), row_count)
    vector.set_shifts(shifts)
    is_real = simd.lane_numbers(width) < vector.cell_count
    accepted = ~simd.any_lane(lost & is_real) | (attempts >= MAX_ATTEMPTS)
    with when(accepted):
        vector.set_state(merged)
    return accepted
