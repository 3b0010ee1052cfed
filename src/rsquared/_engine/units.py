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
from .._kernels.state import word_count
from .._kernels.variant import (
    ACROSS_BLOCK_ROWS,
    ACROSS_MIN_CELLS,
    ACROSS_PANEL_CELLS,
    DOWN_PANEL_CELLS,
    TERMS_PER_LANE,
    Variant,
)
from .limits import get_num_threads
from .pool import team
from .tasks import no_working_space

# Below this many values, waking a helper costs more than it saves. For full states, half as many.
SHARED_FROM = 2**17
_SMALLEST_UNIT, _LARGEST_UNIT = 2**15, 2**20
_SHORTEST_WIDE_SEGMENT = 2000
_STATE_COST = 16  # in rows
_UNITS_WANTED = 64
_MAX_SEGMENT_STATES = 2**14  # 2.6 MB of full states
# Narrower panels read memory in runs too short to stream, which only idle threads are worse than.
_NARROW_PANEL, _NARROWEST_PANEL = 512, 128
_ABREAST_PANEL_VALUES = 2**14
_SEGMENT_STEP_DOWN = 8 * TERMS_PER_LANE


def add_block(
    kernel: Kernel, variant: Variant, before: Array | None, after: Array, arrays: Any
) -> bool:
    """Add a block's six arrays to some states, and return whether the sum is finite.

    `before` and `after` are as in `stored.Passage`, and may be one array.
    """
    if variant.abreast and before is after:
        before = after.copy()  # Its vectors overlap, and would add some rows twice.
    (_, outers, cells), rows = after.shape, arrays[1].shape[-1]
    if outers * cells * (rows + _STATE_COST) - _STATE_COST < SHARED_FROM >> variant.full:
        return _is_finite(kernel.call(None, before, after, *arrays))

    plan = _plan(outers, cells, rows, variant.across, variant.abreast, get_num_threads())
    passage = before, after
    if plan.segments > 1:
        passage = None, np.empty((word_count(variant.full), plan.segments * outers, cells))
    progress, finite = np.array([0, *plan.cuts], np.int64), True
    while progress.item(0) < plan.units:
        finite &= _is_finite(team.run(kernel, plan.threads, progress, *passage, *arrays))
    if plan.segments > 1:
        return bool(combine_kernel(variant.full)(before, after, passage[1]))
    return finite


def _is_finite(status: int) -> bool:
    if status < 0:
        raise no_working_space()
    return status > 0


class _Plan(NamedTuple):
    cuts: tuple[int, int, int]  # rows in a segment, cells in a panel, units for a ticket
    segments: int
    units: int
    threads: int  # those that can be kept busy


@functools.lru_cache(maxsize=64)
def _plan(outers: int, cells: int, rows: int, across: bool, abreast: bool, threads: int) -> _Plan:
    unit = min(max(outers * cells * rows // _UNITS_WANTED, _SMALLEST_UNIT), _LARGEST_UNIT)
    if abreast:
        # A few outputs may be interleaved, and then all should find their panel in the cache.
        in_cache = _ABREAST_PANEL_VALUES // (rows * min(outers, ACROSS_MIN_CELLS))
        segment_rows, segments, panel = rows, 1, max(in_cache, ACROSS_MIN_CELLS)
    else:
        panel = ACROSS_PANEL_CELLS if across else DOWN_PANEL_CELLS
        most_segments = max(1, _MAX_SEGMENT_STATES // (outers * cells))
        segment_rows = max(unit // min(cells, panel), -(-rows // most_segments))
        if cells >= 2 * _NARROW_PANEL:  # One thread merges them, and panels keep others busy.
            segment_rows = max(segment_rows, _SHORTEST_WIDE_SEGMENT)
        segment_rows = -(-rows // max(1, rows // segment_rows))  # with no thin remainder
        segment_rows += -segment_rows % (ACROSS_BLOCK_ROWS if across else _SEGMENT_STEP_DOWN)
        segments = -(-rows // segment_rows)
        if across:
            share = segments * outers * cells // threads
            panel = min(panel, max(share // 2, min(share, _NARROW_PANEL), _NARROWEST_PANEL))
    units_per_ticket = max(
        1, min(unit, 4 * _SMALLEST_UNIT) // (min(cells, panel) * min(rows, segment_rows))
    )
    units = segments * outers * max(1, cells // panel)
    cuts = (segment_rows, panel, units_per_ticket)
    return _Plan(cuts, segments, units, min(threads, -(-units // units_per_ticket)))
