"""Cut a job into chunks and segments for the window kernel."""

import numpy as np

from .._inputs.blocks import Array, Block
from .._inputs.faults import out_of_range, refuse_bad_values, refuse_bad_weights
from .._inputs.job import MODEL, OUTPUT, ROW, Job
from .._inputs.sources import as_one_block
from .._kernels import windows
from .._kernels.state import word_count
from .._kernels.variant import Variant
from .._kernels.windows import LANES, LONGEST_CHUNK, WindowPlan, Windows
from . import feed, tasks
from .tiles import choose_cell_axis
from .units import SHARED_FROM
from .variants import Wishes, add_blocks

_FEWEST_LANES, _MOST_EXPANDING_LANES = 2 * LANES, 64 * LANES
# A segment starts by reading a window's rows again, so it should be several windows long.
_WINDOWS_PER_SEGMENT = 16
_SHORTEST_SEGMENT, _USUAL_SEGMENT = 64, 2**12
_MERGE_COST = 10  # in rows of an edge


def rolling_r2(
    job: Job, window: int | None, min_rows: int, nan_policy: str, force_finite: bool
) -> Array:
    """R² shaped `(rows, models, outputs)`, and laid out in memory as the predictions are."""
    job = job._replace(
        operands=tuple(
            x._replace(source=as_one_block(x.source, x.axes.index(ROW))) for x in job.operands
        )
    )
    cell_axis, across = choose_cell_axis(job)
    order = (MODEL + OUTPUT - cell_axis, cell_axis, ROW)
    outers, cells, rows = (job.shape[axis] for axis in order)
    results = (
        np.empty((rows, outers, cells)).transpose(1, 2, 0)
        if across
        else np.empty((outers, cells, rows))
    )

    if rows:
        blocks = feed.whole(job, order)
        encodings, arrays = feed.arguments(blocks, lane_axis=2)
        variant = Variant(*encodings, full=False, omit=nan_policy == "omit")
        window = None if window is None or window >= rows else window
        plan = _plan(window, max(2, min(min_rows, rows + 1)), outers * cells, rows)
        if window is None:
            wishes = Wishes(False, variant.omit, across, shared=False)
            plan = plan._replace(starts=_starts(blocks, plan, (outers, cells), wishes))
        task, units = (
            Windows(variant, window is None, force_finite),
            -(-plan.segments * outers * cells // LANES),
        )
        flags = tasks.run(
            task, units, plan, *arrays, results, shared=results.size >= SHARED_FROM // 8
        )
        _raise_faults(flags, job, nan_policy)
    return results.transpose(2, order.index(MODEL), order.index(OUTPUT))


def _plan(window: int | None, min_rows: int, cells: int, rows: int) -> WindowPlan:
    if window is None:
        chunk, core, left = LONGEST_CHUNK, 0, 0
        segments = min(rows // _USUAL_SEGMENT, _MOST_EXPANDING_LANES // cells)
    else:
        chunk, core, left = _cut(window)
        segments = rows // max(_WINDOWS_PER_SEGMENT * window, _USUAL_SEGMENT)
    fewest = min(-(-_FEWEST_LANES // cells), rows // _SHORTEST_SEGMENT)
    segments = max(1, fewest, segments - segments % _FEWEST_LANES)
    # An odd number of chunks keeps the lanes out of each other's cache sets.
    segment_rows = (-(-rows // (segments * chunk)) | 1) * chunk
    return WindowPlan(chunk, core, left, min_rows, -(-rows // segment_rows), segment_rows, 0)


def _cut(window: int) -> tuple[int, int, int]:
    """The cheapest rows in a chunk, chunks in a core and rows in the longest left edge."""

    def cost(cut: tuple[int, int, int]) -> float:
        chunk, core, left = cut
        return (left + _MERGE_COST * (1 if core == 1 else 4)) / chunk

    chunks = range(1, min(LONGEST_CHUNK, window // 2) + 1)
    return min(((x, window // x - 1, window % x + x - 1) for x in chunks), key=cost)


def _starts(blocks: list[Block], plan: WindowPlan, shape: tuple[int, int], wishes: Wishes) -> Array:
    """The state of all the rows before each segment."""
    starts = np.zeros((word_count(full=False), plan.segments, *shape))
    for segment in range(1, plan.segments):
        rows = slice((segment - 1) * plan.segment_rows, segment * plan.segment_rows)
        starts[:, segment] = starts[:, segment - 1]
        add_blocks(starts[:, segment], [feed.rows_of(x, rows) for x in blocks], wishes, fresh=False)
    return starts


def _raise_faults(flags: int, job: Job, nan_policy: str) -> None:
    if flags & windows.NO_MEMORY:
        raise MemoryError("no memory for the states of a window")
    if flags & windows.BAD_WEIGHT:
        refuse_bad_weights(job)
    if flags & windows.NOT_FINITE and nan_policy != "propagate":
        refuse_bad_values(job, range(job.shape[MODEL]), nan_policy)
    if flags & windows.UNDERFLOW or (flags & windows.NOT_FINITE and nan_policy != "propagate"):
        raise out_of_range("in some window, y_true and y_pred have a spread")
