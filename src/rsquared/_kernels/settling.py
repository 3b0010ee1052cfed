"""Take a panel through any number of rows: shift, sweep and settle, one block at a time."""

from . import simd
from .absorb import MAX_ATTEMPTS, attempt, first_shifts
from .panel import Group, Panel
from .reading import Position
from .simd import Value, Variable, loop, when, where
from .stored import Passage
from .sums import Rows, sum_names
from .sweep import Block, as_rows, inputs_of, sweep
from .variant import Variant


def add_rows_of(variant: Variant, panel: Panel, rows: Block, passage: Passage) -> Value:
    """Return whether the states are finite."""
    width = variant.group_cells
    groups = (panel.stop_cell - panel.first_cell + (width - 1)) // width
    for index in loop(0, groups):
        group = Group(variant, panel, index)
        group.set_state(passage.read(variant.full, group.first_cell, width, panel.stop_cell))

    for block in rows.cut(variant.block_rows):
        for index in loop(0, groups):
            _choose_shifts(variant, panel, block, Group(variant, panel, index))
        _add_block(variant, panel, block, groups)

    finite = Variable(simd.truth(True))
    for index in loop(0, groups):
        group = Group(variant, panel, index)
        finite.set(passage.write(group.state(), group.first_cell, panel.stop_cell) & finite.get())
    return finite.get()


def _choose_shifts(variant: Variant, panel: Panel, block: Block, group: Group) -> None:
    def read_row(row: Value) -> Rows:
        lanes = range(variant.group_cells)
        cells = [simd.minimum(group.first_cell + lane, panel.stop_cell - 1) for lane in lanes]
        positions = [Position(panel.outer, cell, row) for cell in cells]
        return as_rows([each.gather(positions) for each in inputs_of(variant, block.views)])

    group.set_shifts(first_shifts(variant, group.state(), read_row, block.start, block.stop))


def _add_block(variant: Variant, panel: Panel, block: Block, groups: Value) -> None:
    """Sweep every group at first; after that, only one that failed to settle."""
    settled, attempts, stop = Variable(simd.index(0)), Variable(simd.index(0)), Variable(groups)
    done = Variable(simd.truth(False))
    for _ in loop(0, 2**62, until=done):
        sweep(variant, panel, block, settled.get(), stop.get())
        failed = Variable(simd.truth(False))
        for index in loop(settled.get(), groups, until=failed):
            accepted = _settle(variant, Group(variant, panel, index), block, attempts.get())
            settled.set(where(accepted, index + 1, index))
            attempts.set(where(accepted, 0, attempts.get() + 1))
            failed.set(~accepted)
        stop.set(settled.get() + 1)
        done.set(~failed.get())


def _settle(variant: Variant, group: Group, block: Block, attempts: Value) -> Value:
    """Merge a group's sums into its states and return true, or improve its shifts and false."""
    width = variant.group_cells
    sums = {name: group[name] for name in sum_names(variant)}
    row_count = simd.splat((block.stop - block.start).cast("sitofp", simd.DOUBLE), width)
    merged, lost, shifts = attempt(variant, group.state(), sums, group.shifts(), row_count)
    group.set_shifts(shifts)
    is_real = simd.lane_numbers(width) < group.cell_count
    accepted = ~simd.any_lane(lost & is_real) | (attempts >= MAX_ATTEMPTS)
    with when(accepted):
        group.set_state(merged)
    return accepted
