"""The kernel that adds rows to states: shift, sweep and settle, one block at a time."""

import functools

from . import simd, system
from .absorb import MAX_ATTEMPTS, attempt, first_shifts
from .arguments import View
from .compiling import Kernel, compile_kernel
from .panel import Group, Panel, slot_names
from .reading import Position
from .simd import INDEX, Value, Variable, loop, when
from .state import empty_state
from .stored import StoredStates
from .sums import Rows, sum_names
from .sweep import Block, as_rows, inputs_of, sweep
from .tasks import CALL_MICROSECONDS
from .variant import ACROSS_MIN_CELLS, Variant


@functools.cache
def accumulate_kernel(variant: Variant) -> Kernel:
    """`kernel(plan, states, true, pred, weight, true_side, pred_side, weight_side)`.

    It adds rows to `states`, shaped `(words, outer, cell)` with adjacent cells. It returns 1 if
    the states it changed are finite, 0 if not, and -1 if it lacked the memory to start. Inputs
    are shaped `(outer, cell, row)` or broadcast to that, and are None where the variant has no
    use for them. Nothing is checked here.

    With a `plan`, many threads may make the same call. It is five integers: the next unit of work
    (0 at first), the rows in a segment, the cells in a panel, the units to take at a time, and
    whether to ignore what `states` holds and start from empty.
    `states` then has one `(outer, cell)` set for each segment, joined along `outer`. A call
    takes no more units after 0.1 s, so repeat it until the plan's next unit is past the last.
    """
    return compile_kernel(_accumulate, variant)


def _accumulate(
    variant: Variant,
    plan: View,
    states: View,
    true: View,
    pred: View,
    weight: View,
    true_side: View,
    pred_side: View,
    weight_side: View,
) -> int:
    views = (true, pred, weight, true_side, pred_side, weight_side)
    _, state_sets, cells = states.shape
    rows = pred.shape[2]
    segment_rows, panel_cells, at_a_time = rows, _panel_cells(variant), 0
    outers, fresh = state_sets, 0
    if plan.address:
        segment_rows, panel_cells, at_a_time = _word(plan, 1), _word(plan, 2), _word(plan, 3)
        fresh = _word(plan, 4)
        outers //= (rows + segment_rows - 1) // segment_rows
    panels = _at_least_one(cells // panel_cells)

    memory = _allocate(variant, cells // panels)
    if memory == 0:
        return -1
    began = _microseconds() if plan.address else 0
    finite, unit = 1, _claim(plan, at_a_time)
    while unit < state_sets * panels:
        state_set, number = unit // panels, unit % panels
        first_cell, stop_cell = _edge(number, panels, cells), _edge(number + 1, panels, cells)
        panel = Panel((memory + 63) & -64, state_set % outers, first_cell, stop_cell)
        first_row = state_set // outers * segment_rows
        stop_row = _smaller(first_row + segment_rows, rows)

        groups = _load_states(variant, panel, states, state_set, fresh)
        for start in range(first_row, stop_row, _block_rows(variant)):
            block = Block(views, start, _smaller(start + _block_rows(variant), stop_row))
            _choose_shifts(variant, panel, block, groups)
            # Sweep every group at first; after that, only one that failed to settle.
            settled, stop, attempts = 0, groups, 0
            while settled < groups:
                sweep(variant, panel, block, settled, stop)
                while settled < groups and _settle(variant, panel, block, settled, attempts):
                    settled, attempts = settled + 1, 0
                stop, attempts = settled + 1, attempts + 1
        finite &= _store_states(variant, panel, states, state_set, groups)

        unit += 1
        if plan.address and unit % at_a_time == 0:
            if not 0 <= _microseconds() - began < CALL_MICROSECONDS:
                break
            unit = _claim(plan, at_a_time)
    _free(memory)
    return finite


_smaller = simd.traced(simd.minimum)
_free = simd.traced(system.free)
_microseconds = simd.traced(system.microseconds)


@simd.traced
def _at_least_one(count: Value) -> Value:
    return simd.maximum(count, 1)


@simd.traced
def _word(plan: View, position: Value) -> Value:
    return simd.load(plan.address + 8 * position, INDEX)


@simd.traced
def _claim(plan: View, count: Value) -> Value:
    """The first of `count` units that no other thread will take."""
    unit = Variable(simd.index(0))
    with when(plan.address.differs(0)):
        unit.set(system.atomic("add", plan.address, count))
    return unit.get()


@simd.traced
def _allocate(variant: Variant, panel_cells: Value) -> Value:
    """Room for the widest panel, for its last group's spare lanes, and for alignment."""
    return system.allocate((panel_cells + 4 * ACROSS_MIN_CELLS) * (8 * len(slot_names(variant))))


@simd.traced
def _edge(number: Value, panels: Value, cells: Value) -> Value:
    """Where a panel starts. Panels are near-equal, and all but the last are whole groups."""
    return simd.where(number < panels, (number * cells // panels) & -ACROSS_MIN_CELLS, cells)


@simd.traced
def _panel_cells(variant: Variant) -> Value:
    return simd.index(variant.panel_cells)


@simd.traced
def _block_rows(variant: Variant) -> Value:
    return simd.index(variant.block_rows)


@simd.traced
def _load_states(
    variant: Variant, panel: Panel, states: View, state_set: Value, fresh: Value
) -> Value:
    """Copy the panel's states in, and return its number of groups."""
    width = variant.group_cells
    groups: Value = (panel.stop_cell - panel.first_cell + (width - 1)) // width
    for index in loop(0, groups):
        group = Group(variant, panel, index)
        stored = StoredStates(states, state_set, group.first_cell, width, panel.stop_cell)
        with when(fresh.equals(0)):
            group.set_state(stored.read(variant.full))
        with when(fresh.differs(0)):
            group.set_state(empty_state(variant.full))
    return groups


@simd.traced
def _store_states(
    variant: Variant, panel: Panel, states: View, state_set: Value, groups: Value
) -> Value:
    """Copy the panel's states out, and return whether all are finite."""
    finite = Variable(simd.truth(True))
    for index in loop(0, groups):
        group, width = Group(variant, panel, index), variant.group_cells
        stored = StoredStates(states, state_set, group.first_cell, width, panel.stop_cell)
        finite.set(finite.get() & stored.write(group.state()))
    return finite.get()


@simd.traced
def _choose_shifts(variant: Variant, panel: Panel, block: Block, groups: Value) -> None:
    inputs = inputs_of(variant, block.views)

    def read_row(group: Group, row: Value) -> Rows:
        lanes = range(variant.group_cells)
        cells = [simd.minimum(group.first_cell + lane, panel.stop_cell - 1) for lane in lanes]
        positions = [Position(panel.outer, cell, row) for cell in cells]
        return as_rows([each.gather(positions) for each in inputs])

    for index in loop(0, groups):
        group = Group(variant, panel, index)
        read = functools.partial(read_row, group)
        group.set_shifts(first_shifts(variant, group.state(), read, block.start, block.stop))


@simd.traced
def _settle(variant: Variant, panel: Panel, block: Block, index: Value, attempts: Value) -> Value:
    """Merge a group's sums into its states and return true, or improve its shifts and false."""
    group, width = Group(variant, panel, index), variant.group_cells
    sums = {name: group[name] for name in sum_names(variant)}
    row_count = simd.splat((block.stop - block.start).cast("sitofp", simd.DOUBLE), width)
    merged, lost, shifts = attempt(variant, group.state(), sums, group.shifts(), row_count)
    group.set_shifts(shifts)
    is_real = simd.lane_numbers(width) < group.cell_count
    accepted = ~simd.any_lane(lost & is_real) | (attempts >= MAX_ATTEMPTS)
    with when(accepted):
        group.set_state(merged)
    return accepted
