"""Cut a job into chunks and segments for the window kernel."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._inputs.blocks import Array, Block
from .._inputs.faults import SPOILING, out_of_range, refuse_bad_values, refuse_bad_weights
from .._inputs.job import MODEL, OUTPUT, ROW, Job, Layout
from .._kernels import windows
from .._kernels.background import interruptibly
from .._kernels.compiling import Kernel
from .._kernels.short_windows import LONGEST_WINDOW, ShortWindowPlan, ShortWindows
from .._kernels.state import word_count
from .._kernels.tasks import NEXT_UNIT, UNIT_COUNT
from .._kernels.variant import Variant
from .._kernels.windows import LANES, LONGEST_CHUNK, WindowPlan, Windows
from . import feed, tasks
from .gaps import omit_of, on_common_rows
from .tiles import choose_cell_axis
from .units import SHARED_FROM
from .variants import Wishes, add_blocks

_MOST_EXPANDING_LANES = 64 * LANES
# A segment starts by reading a window's rows again, so it should be several windows long.
_WINDOWS_PER_SEGMENT = 16
_SHORTEST_SEGMENT, _USUAL_SEGMENT = 16, 2**12
_MERGE_COST = 10  # in rows of an edge
_SHARED_FROM = SHARED_FROM // 16
_SLOW_TO_TOUCH = 2**24  # One unit may be the first to write to every page of the results.


class Options(NamedTuple):
    window: int | None
    min_rows: int
    force_finite: bool


class Recipe(NamedTuple):
    """How to score arrays of one form."""

    layout: Layout
    reorderings: feed.Reorderings
    kernel: Kernel
    words: Array
    shape: tuple[int, ...]  # of the results, with their axes in the order of their memory
    to_kernel: tuple[int, ...]
    to_caller: tuple[int, ...]
    first_row: int  # No window before it has enough rows.
    starts: Array | None  # which `words` point to

    def run(self, arrays: list[Any]) -> tuple[Array, int]:
        """R² shaped `(rows, models, outputs)`, and the flags of the kernel."""
        results = np.empty(self.shape)
        own, is_shared = results.transpose(self.to_kernel), results.size >= _SHARED_FROM
        words = self.words.copy()

        def fill() -> int:
            own[..., : self.first_row] = np.nan
            return tasks.launch(self.kernel, words, (*arrays, own), is_shared)

        try:
            flags = fill() if results.size < _SLOW_TO_TOUCH else interruptibly(fill)
        finally:
            words[NEXT_UNIT] = words[UNIT_COUNT]  # After Ctrl-C, no further unit starts.
        return own.transpose(self.to_caller), flags


def rolling_r2(job: Job, options: Options) -> Array:
    """R² shaped `(rows, models, outputs)`, and laid out in memory as the predictions are."""
    if not job.shape[ROW]:
        return np.empty((0, *job.shape[:ROW]))
    job = on_common_rows(job).in_one_block()
    recipe, arrays = _prepared(job, options)
    results, flags = recipe.run(arrays)
    raise_faults(flags, job)
    return results


def recipe_of(job: Job, options: Options) -> Recipe | None:
    """None for an expanding window, whose plan depends on the values."""
    return None if _is_expanding(options.window, job.shape[ROW]) else _prepared(job, options)[0]


def _is_expanding(window: int | None, rows: int) -> bool:
    return window is None or window >= rows


def _prepared(job: Job, options: Options) -> tuple[Recipe, list[Any]]:
    cell_axis, across = choose_cell_axis(job)
    order = (MODEL + OUTPUT - cell_axis, cell_axis, ROW)
    outers, cells, rows = (job.shape[axis] for axis in order)
    blocks = feed.whole(job, order)
    encodings, arrays = feed.arguments(blocks, lane_axis=2)
    variant = Variant(*encodings, full=False, omit=omit_of(job))
    window = None if _is_expanding(options.window, rows) else options.window
    min_rows = max(2, min(options.min_rows, rows + 1))
    # The first window that is scored holds all the rows before it, and so checks them.
    first_row, starts = 0 if window is None else min(min_rows, window) - 1, None

    plan: Any
    if window is not None and window <= LONGEST_WINDOW and not across:
        kernel = tasks.kernel_of(ShortWindows(variant, options.force_finite))
        plan = ShortWindowPlan(window, min_rows, first_row, _USUAL_SEGMENT)
        units = outers * cells * -(-(rows - first_row) // _USUAL_SEGMENT)
    else:
        kernel = tasks.kernel_of(Windows(variant, window is None, options.force_finite))
        plan = _plan(window, min_rows, first_row, outers * cells, rows)
        units = -(-plan.segments * outers * cells // LANES)
        if window is None:
            starts = _starts(
                blocks, plan, (outers, cells), Wishes(False, variant.omit, across, False)
            )
            plan = plan._replace(starts=starts)

    return Recipe(
        job.layout,
        feed.reorderings(job, order),
        kernel,
        tasks.plan_words(units, plan),
        (rows, outers, cells) if across else (outers, cells, rows),
        (1, 2, 0) if across else (0, 1, 2),
        (2, order.index(MODEL), order.index(OUTPUT)),
        first_row,
        starts,
    ), arrays


def _plan(window: int | None, min_rows: int, first_row: int, cells: int, rows: int) -> WindowPlan:
    lanes, rows = LANES * (2 if cells * rows >= _SHARED_FROM else 1), rows - first_row
    if window is None:
        chunk, core, left = LONGEST_CHUNK, 0, 0
        segments = min(rows // _USUAL_SEGMENT, _MOST_EXPANDING_LANES // cells)
    else:
        chunk, core, left = _cut(window)
        segments = rows // max(_WINDOWS_PER_SEGMENT * window, _USUAL_SEGMENT)
    fewest = min(-(-lanes // cells), rows // (_SHORTEST_SEGMENT if window else 16 * LONGEST_CHUNK))
    segments = max(1, fewest, segments - segments % lanes)
    # An odd number of chunks keeps the lanes out of each other's cache sets.
    segment_rows = (-(-rows // (segments * chunk)) | 1) * chunk
    cuts = -(-rows // segment_rows), segment_rows
    return WindowPlan(chunk, core, left, min_rows, first_row, *cuts, starts=0)


@functools.lru_cache(maxsize=64)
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
        parts = [feed.rows_of(each, rows) for each in blocks]
        add_blocks(starts[:, segment - 1], starts[:, segment], parts, wishes)
    return starts


def raise_faults(flags: int, job: Job) -> None:
    if flags & windows.BAD_WEIGHT:
        refuse_bad_weights(job)
    is_strict = job.nan_policy not in SPOILING
    if flags & windows.NOT_FINITE and job.nan_policy != "propagate":
        refuse_bad_values(job, range(job.shape[MODEL] if is_strict else 1))
    if flags & windows.UNDERFLOW or (flags & windows.NOT_FINITE and is_strict):
        raise out_of_range("in some window, y_true and y_pred have a spread")
