"""The kernel that adds rows to states, in units of some cells by some rows."""

import functools

from . import abreast, settling, simd, system
from .arguments import View
from .compiling import Kernel, compile_kernel
from .panel import Panel, slot_names
from .simd import INDEX, Value, Variable, loop, when, where
from .stored import Passage
from .sweep import Block
from .tasks import is_overdue
from .variant import ACROSS_MIN_CELLS, Variant


@functools.cache
def accumulate_kernel(variant: Variant) -> Kernel:
    """`kernel(plan, before, after, true, pred, weight, true_side, pred_side, weight_side)`.

    It writes to `after` the states `before` with the rows added; see `stored.Passage`. It returns
    1 if they are finite, 0 if not, and -1 if it lacked the memory to start. Inputs are shaped
    `(outer, cell, row)` or broadcast to that, and are None where the variant has no use for them.
    Nothing is checked here.

    With a `plan`, many threads may make the same call. It is four integers: the next unit of work
    (0 at first), the rows in a segment, the cells in a panel, and the units to take at a time.
    `after` then has one `(outer, cell)` set for each segment, joined along `outer`. A call
    takes no more units after 0.1 s, so repeat it until the plan's next unit is past the last.
    """
    return compile_kernel(_accumulate, variant)


def _accumulate(
    variant: Variant,
    plan: View,
    before: View,
    after: View,
    true: View,
    pred: View,
    weight: View,
    true_side: View,
    pred_side: View,
    weight_side: View,
) -> int:
    views = (true, pred, weight, true_side, pred_side, weight_side)
    status: int = _run_units(variant, plan, before, after, views)
    return status


@simd.traced
def _run_units(
    variant: Variant, plan: View, before: View, after: View, views: tuple[View, ...]
) -> Value:
    (_, state_sets, cells), rows = after.shape, views[1].shape[2]
    is_shared = plan.address.differs(0)
    first_unit, began = Variable(simd.index(0)), Variable(simd.index(0))
    cuts = [
        Variable(simd.index(0) + x) for x in (simd.maximum(rows, 1), variant.panel_cells, 2**62)
    ]
    with when(is_shared):
        began.set(system.microseconds())
        for position, cut in enumerate(cuts, start=1):
            cut.set(simd.load(plan.address + 8 * position, INDEX))
    segment_rows, panel_cells, at_a_time = (cut.get() for cut in cuts)
    outers = state_sets // simd.maximum((rows + segment_rows - 1) // segment_rows, 1)
    panels = simd.maximum(cells // panel_cells, 1)

    def add(unit: Value) -> Value:
        # Outers take turns at a panel, while any values that they share are still in the cache.
        rest, outer = unit // outers, unit % outers
        segment, number = rest // panels, rest % panels
        edges = (_edge(number + each, panels, cells) for each in (0, 1))
        start = segment * segment_rows
        add_rows_of = abreast.add_rows_of if variant.abreast else settling.add_rows_of
        return add_rows_of(
            variant,
            Panel((memory + 63) & -64, outer, *edges),
            Block(views, start, simd.minimum(start + segment_rows, rows)),
            Passage(before, after, segment * outers + outer),
        )

    # Room for the widest panel, for its last group's spare lanes, and for alignment.
    size = (cells // panels + 4 * ACROSS_MIN_CELLS) * (8 * len(slot_names(variant)))
    memory = simd.index(1) if variant.abreast else system.allocate(size)
    finite, done = Variable(simd.truth(True)), Variable(memory.equals(0))
    for _ in loop(0, 2**62, until=done):
        with when(is_shared):
            first_unit.set(system.atomic("add", plan.address, at_a_time))
        stop = simd.minimum(first_unit.get() + at_a_time, state_sets * panels)
        for unit in loop(first_unit.get(), stop):
            finite.set(add(unit) & finite.get())
        done.set(stop.equals(state_sets * panels))
        with when(~done.get()):
            done.set(is_overdue(began.get()))
    if not variant.abreast:
        system.free(memory)
    return where(memory.equals(0), simd.index(-1), finite.get().cast("zext", INDEX))


def _edge(number: Value, panels: Value, cells: Value) -> Value:
    """Where a panel starts. Panels are near-equal, and all but the last are whole groups."""
    return where(number < panels, (number * cells // panels) & -ACROSS_MIN_CELLS, cells)
