"""The kernel that adds rows to states: shift, sweep and settle, one block at a time."""

import functools
from collections.abc import Callable

from . import simd
from .arguments import View
from .compiling import compile_kernel
from .panel import Group, Panel, slot_names
from .reading import Position
from .simd import INDEX, Value, Variable, loop, when
from .state import choose, merge
from .stored import StoredStates
from .sums import block_state, cancels, counted, sides, sum_names
from .sweep import Block, as_rows, inputs_of, sweep
from .variant import Variant

# A new shift gains at least 13 digits, so this many cross the whole range of float64.
_MAX_ATTEMPTS = 48


@functools.cache
def accumulate_kernel(variant: Variant) -> Callable[..., int]:
    """`kernel(states, true, pred, weight, true_side, pred_side, weight_side)`.

    It adds the rows to `states`, shaped `(words, outer, cell)` with adjacent cells, and returns
    whether all states are still finite. Inputs are shaped `(outer, cell, row)` or broadcast to
    that, and are None where the variant has no use for them. Nothing is checked here.
    """
    return compile_kernel(_accumulate, variant)


def _accumulate(
    variant: Variant,
    states: View,
    true: View,
    pred: View,
    weight: View,
    true_side: View,
    pred_side: View,
    weight_side: View,
) -> int:
    views = (true, pred, weight, true_side, pred_side, weight_side)
    _, outers, cells = states.shape
    rows = pred.shape[2]
    memory = _allocate(variant, cells)
    if memory == 0:
        raise MemoryError
    finite = 1
    for outer in range(outers):
        first_cell = 0
        while first_cell < cells:
            panel = Panel(
                (memory + 63) & -64, outer, first_cell, _end_of_panel(variant, first_cell, cells)
            )
            groups = _load_states(variant, panel, states)
            for start in range(0, rows, _block_rows(variant)):
                block = Block(views, start, _end_of_block(variant, start, rows))
                _choose_shifts(variant, panel, block, groups)
                # Sweep every group at first; after that, only one that failed to settle.
                settled, stop, attempts = 0, groups, 0
                while settled < groups:
                    sweep(variant, panel, block, settled, stop)
                    attempts += 1
                    while settled < groups and _settle(variant, panel, block, settled, attempts):
                        settled, attempts = settled + 1, 0
                    stop = settled + 1
            finite &= _store_states(variant, panel, states, groups)
            first_cell = panel.stop_cell
    _free(memory)
    return finite


@simd.traced
def _allocate(variant: Variant, cells: Value) -> Value:
    padded = simd.minimum(cells, variant.panel_cells) + 2 * variant.group_cells
    return simd.allocate(padded * (8 * len(slot_names(variant))) + 64)


_free = simd.traced(simd.free)


@simd.traced
def _end_of_panel(variant: Variant, first_cell: Value, cells: Value) -> Value:
    """The last panel takes in a remainder too narrow to fill a group."""
    stop = first_cell + variant.panel_cells
    return simd.where(stop + variant.group_cells > cells, cells, stop)


@simd.traced
def _block_rows(variant: Variant) -> Value:
    return simd.constant(variant.block_rows, element=INDEX)


@simd.traced
def _end_of_block(variant: Variant, start: Value, rows: Value) -> Value:
    return simd.minimum(start + variant.block_rows, rows)


@simd.traced
def _load_states(variant: Variant, panel: Panel, states: View) -> Value:
    """Copy the panel's states in, and return its number of groups."""
    width = variant.group_cells
    groups: Value = (panel.stop_cell - panel.first_cell + (width - 1)) // width
    for index in loop(0, groups):
        group = Group(variant, panel, index)
        stored = StoredStates(states, panel.outer, group.first_cell, width, panel.stop_cell)
        group.set_state(stored.read(variant.full))
    return groups


@simd.traced
def _store_states(variant: Variant, panel: Panel, states: View, groups: Value) -> Value:
    """Copy the panel's states out, and return whether all are finite."""
    finite = Variable(simd.truth(True))
    for index in loop(0, groups):
        group, width = Group(variant, panel, index), variant.group_cells
        stored = StoredStates(states, panel.outer, group.first_cell, width, panel.stop_cell)
        finite.set(finite.get() & stored.write(group.state()))
    return finite.get()


@simd.traced
def _choose_shifts(variant: Variant, panel: Panel, block: Block, groups: Value) -> None:
    """Shift by the mean so far or, before there is one, by the first row that counts.

    Either makes every deviation of a constant input exactly zero.
    """
    inputs = inputs_of(variant, block)
    for index in loop(0, groups):
        group = Group(variant, panel, index)
        for side in sides(variant):
            group.set_wide(f"{side}_shift", group.wide(f"{side}_mean"))
        unset = Variable(group["count.high"].equals(0))
        done = Variable(~simd.any_lane(unset.get()))
        cells = [
            simd.minimum(group.first_cell + lane, panel.stop_cell - 1)
            for lane in range(variant.group_cells)
        ]
        for row in loop(block.start, block.stop, until=done):
            positions = [Position(panel.outer, cell, row) for cell in cells]
            rows = as_rows([each.gather(positions) for each in inputs])
            counts = counted(variant, rows)
            found = unset.get() if counts is None else unset.get() & counts
            for side in sides(variant):
                name = f"{side}_shift"
                group.set_wide(name, choose(found, getattr(rows, side), group.wide(name)))
            unset.set(unset.get() & ~found)
            done.set(~simd.any_lane(unset.get()))


@simd.traced
def _settle(variant: Variant, panel: Panel, block: Block, index: Value, attempts: Value) -> Value:
    """Merge a group's sums into its states and return true, or improve its shifts and false."""
    group, width = Group(variant, panel, index), variant.group_cells
    sums = {name: group[name] for name in sum_names(variant)}
    row_count = simd.splat((block.stop - block.start).cast("sitofp", simd.DOUBLE), width)
    merged = merge(group.state(), block_state(variant, sums, group.shifts(), row_count))

    any_lost = simd.truth(False, width)
    for side in sides(variant):
        lost = cancels(sums, merged, side) & (simd.lane_numbers(width) < group.cell_count)
        name = f"{side}_shift"
        group.set_wide(name, choose(lost, merged[f"{side}_mean"], group.wide(name)))
        any_lost |= lost
    accepted = ~simd.any_lane(any_lost) | (attempts >= _MAX_ATTEMPTS)
    with when(accepted):
        group.set_state(merged)
    return accepted
