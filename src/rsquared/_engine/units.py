"""Share one block among threads, in units of some cells by some rows.

Each segment of rows gets states of its own, which are merged in order. Segments follow from the
shape alone and no cell's sums depend on its neighbours, so any number of threads gives the same
bits.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._inputs.blocks import Array
from .._kernels.combine import combine_kernel
from .._kernels.compiling import Kernel
from .._kernels.variant import (
    ACROSS_BLOCK_ROWS,
    ACROSS_PANEL_CELLS,
    DOWN_PANEL_CELLS,
    TERMS_PER_LANE,
)
from .pool import get_num_threads, team

# Below this many values, waking a helper costs more than it saves.
SHARED_FROM = 2**17
_SMALLEST_UNIT, _LARGEST_UNIT = 2**15, 2**20
_UNITS_WANTED = 64
_MAX_SEGMENT_STATES = 2**14  # 2.6 MB of full states
_NARROWEST_PANEL = 512  # Narrower ones read memory in runs too short to stream.
_SEGMENT_STEP_DOWN = 8 * TERMS_PER_LANE


def add_block(
    kernel: Kernel, states: Array, arrays: Any, *, full: bool, across: bool, fresh: bool
) -> bool:
    """Add a block's six arrays to `states`, and return whether these are still finite.

    `fresh` states are unwritten memory: zeroing many states on one thread would show.
    """
    (words, outers, cells), rows = states.shape, arrays[1].shape[-1]
    if outers * cells * rows < SHARED_FROM:
        if fresh:
            states.fill(0)
        return _is_finite(kernel.call(None, states, *arrays))

    plan, parts = _plan(outers, cells, rows, across, get_num_threads()), states
    if plan.segments > 1:
        parts = np.empty((words, plan.segments * outers, cells))
        if fresh:
            states.fill(0)
    progress, finite = np.array([0, *plan.cuts, fresh or plan.segments > 1], np.int64), True
    while progress.item(0) < plan.units:
        finite &= _is_finite(team.run(kernel, plan.threads, progress, parts, *arrays))
    return finite if parts is states else bool(combine_kernel(full)(states, parts))


def _is_finite(status: int) -> bool:
    if status < 0:
        raise MemoryError("no memory for a kernel's working space")
    return status > 0


class _Plan(NamedTuple):
    cuts: tuple[int, int, int]  # rows in a segment, cells in a panel, units for a ticket
    segments: int
    units: int
    threads: int  # those that can be kept busy


@functools.lru_cache(maxsize=64)
def _plan(outers: int, cells: int, rows: int, across: bool, threads: int) -> _Plan:
    unit = min(max(outers * cells * rows // _UNITS_WANTED, _SMALLEST_UNIT), _LARGEST_UNIT)
    panel = ACROSS_PANEL_CELLS if across else DOWN_PANEL_CELLS
    step = ACROSS_BLOCK_ROWS if across else _SEGMENT_STEP_DOWN
    most_segments = max(1, _MAX_SEGMENT_STATES // (outers * cells))
    segment_rows = max(unit // min(cells, panel), -(-rows // most_segments))
    segment_rows += -segment_rows % step
    segments = -(-rows // segment_rows)

    if across:
        panel = min(panel, max(segments * outers * cells // (2 * threads), _NARROWEST_PANEL))
    units_per_ticket = max(
        1, min(unit, 4 * _SMALLEST_UNIT) // (min(cells, panel) * min(rows, segment_rows))
    )
    units = segments * outers * max(1, cells // panel)
    cuts = (segment_rows, panel, units_per_ticket)
    return _Plan(cuts, segments, units, min(threads, -(-units // units_per_ticket)))
