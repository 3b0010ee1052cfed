"""Cut a job into chunks and segments for the window kernel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._codegen.background import interruptibly
from .._core.reading import ROW
from .._core.table import LEAN
from .._core.tasks import (
    BAD_WEIGHT,
    NEXT_UNIT,
    NOT_FINITE,
    UNDERFLOW,
    UNIT_COUNT,
    task_kernel,
)
from .._core.variant import Inputs, Variant, register_lanes
from .._engine import feed
from .._engine.adding import Walk
from .._engine.driver import add_blocks
from .._engine.gaps import omit_of, on_common_rows
from .._engine.team import SHARED_FROM, call_words, launch
from .._engine.tiles import choose_cell_axis
from .._inputs.blocks import Array, Block
from .._inputs.faults import SPOILING, out_of_range, refuse_bad_values, refuse_bad_weights
from .._inputs.job import MODEL, Arguments, Job, Layout, prepare
from .long_windows import LANES, LONGEST_CHUNK, WindowParameters, Windows
from .short_windows import ShortWindowParameters, ShortWindows

_MOST_EXPANDING_LANES = 64 * LANES
# A segment starts by reading a window's rows again, so it should be several windows long.
_WINDOWS_PER_SEGMENT = 16
_SHORTEST_SEGMENT, _USUAL_SEGMENT = 16, 2**12
_SHORT_WINDOW_REGISTERS = 3  # Up to so many registers of rows, summing each window anew is quicker.
_MERGE_COST = 10  # in rows of an edge
_SHARED_FROM = SHARED_FROM // 16
_SLOW_TO_TOUCH = 2**24  # One unit may be the first to write to every page of the results.


class WindowRequest(NamedTuple):
    """Its plans give R² shaped `(rows, models, outputs)`, and the layout."""

    window: int | None
    min_rows: int
    force_finite: bool
    nan_policy: str
    takes_any_length: bool = False
    names_models: bool = False

    def window_of(self, job: Job) -> int | None:
        return None if self.window is None or self.window >= job.shape[ROW] else self.window

    def plan(self, job: Job) -> _WindowPlan | None:
        """None for an expanding window, whose plan depends on the values."""
        return _WindowPlan(self, job) if self.window_of(job) else None


def rolling(request: WindowRequest, job: Job) -> Array:
    """R² shaped `(rows, models, outputs)`, and laid out in memory as the predictions are."""
    if not job.shape[ROW]:
        return np.empty((0, *job.shape[:ROW]))
    job = on_common_rows(job).in_one_block()
    plan = _WindowPlan(request, job)
    return plan.results(feed.arguments(feed.whole(job, plan.cell_axis), ROW)[1][:-2], lambda: job)


class _WindowPlan:
    def __init__(self, request: WindowRequest, job: Job) -> None:
        self.cell_axis, self._across = choose_cell_axis(job)
        self._layout, self._reorder = job.layout, feed.reorderer(job, self.cell_axis)
        self._options = None, job.inputs.pred.model_axis, job.nan_policy
        blocks, window = feed.whole(job, self.cell_axis), request.window_of(job)
        outers, cells, rows = self._shape = blocks.pred.shape
        variant = Variant(*feed.arguments(blocks, ROW)[0], LEAN, omit=omit_of(job))
        min_rows = max(2, min(request.min_rows, rows + 1))
        # The first window that is scored holds all the rows before it, and so checks them.
        self._first_row = first_row = 0 if window is None else min(min_rows, window) - 1

        self._given: Any  # It keeps alive what the words point to.
        if window and window <= _SHORT_WINDOW_REGISTERS * register_lanes() and not self._across:
            self._kernel = task_kernel(ShortWindows(variant, request.force_finite))
            self._given = ShortWindowParameters(window, min_rows, first_row, _USUAL_SEGMENT)
            units = outers * cells * -(-(rows - first_row) // _USUAL_SEGMENT)
        else:
            self._kernel = task_kernel(Windows(variant, window is None, request.force_finite))
            self._given = given = _parameters(window, min_rows, first_row, outers * cells, rows)
            units = -(-given.segments * outers * cells // LANES)
            if window is None:
                walk = Walk(self.cell_axis, LEAN, variant.omit, self._across)
                self._given = given._replace(starts=_starts(blocks, given, walk))
        self._words = call_words(units, self._given)

    def run(self, true: Any, pred: Any, weight: Any, held: None) -> tuple[Array, Layout]:
        def job() -> Job:
            return prepare(Arguments(true, pred, weight, *self._options))

        return self.results(
            (*self._reorder(true, pred, weight), None, None, None), job
        ), self._layout

    def results(self, inputs: Sequence[Any], job: Callable[[], Job]) -> Array:
        """From the three inputs and their sides."""
        (outers, cells, rows), words = self._shape, self._words.copy()
        own = (
            np.empty((rows, outers, cells)).transpose(1, 2, 0)
            if self._across
            else np.empty(self._shape)
        )

        def fill() -> int:
            own[..., : self._first_row] = np.nan
            threads = None if own.size >= _SHARED_FROM else 1
            return launch(self._kernel, words, (*inputs, None, own), threads)

        try:
            flags = fill() if own.size < _SLOW_TO_TOUCH else interruptibly(fill)
        finally:
            words[NEXT_UNIT] = words[UNIT_COUNT]  # After Ctrl-C, no further unit starts.
        if flags:
            _raise_faults(flags, job())
        return own.T if self.cell_axis == MODEL else own.transpose(2, 0, 1)


def _parameters(
    window: int | None, min_rows: int, first_row: int, cells: int, rows: int
) -> WindowParameters:
    lanes, rows = LANES * (2 if cells * rows >= _SHARED_FROM else 1), rows - first_row
    if window is None:
        chunk, core, left = LONGEST_CHUNK, 0, 0
        segments = min(rows // _USUAL_SEGMENT, _MOST_EXPANDING_LANES // cells)
    else:
        chunk, core, left = _cut(window)
        segments = rows // max(_WINDOWS_PER_SEGMENT * window, _USUAL_SEGMENT)
    fewest = min(-(-lanes // cells), rows // (_SHORTEST_SEGMENT if window else 16 * LONGEST_CHUNK))
    segments = max(1, fewest, segments - segments % lanes)
    segment_rows = -(-rows // (segments * chunk)) * chunk
    segment_rows += chunk * (segment_rows % 128 == 0)  # Else the lanes would share cache sets.
    cuts = -(-rows // segment_rows), segment_rows
    return WindowParameters(chunk, core, left, min_rows, first_row, *cuts, starts=0)


@functools.lru_cache(maxsize=64)
def _cut(window: int) -> tuple[int, int, int]:
    """The cheapest rows in a chunk, chunks in a core and rows in the longest left edge."""

    def cost(cut: tuple[int, int, int]) -> float:
        chunk, core, left = cut
        return (left + _MERGE_COST * (1 if core == 1 else 4)) / chunk

    chunks = range(1, min(LONGEST_CHUNK, window // 2) + 1)
    return min(((x, window // x - 1, window % x + x - 1) for x in chunks), key=cost)


def _starts(blocks: Inputs[Block], given: WindowParameters, walk: Walk) -> Array:
    """The state of all the rows before each segment."""
    starts = np.zeros((2 * len(LEAN), given.segments, *blocks.pred.shape[:ROW]))
    for segment in range(1, given.segments):
        rows = slice((segment - 1) * given.segment_rows, segment * given.segment_rows)
        add_blocks(starts[:, segment - 1], starts[:, segment], feed.rows_of(blocks, rows), walk)
    return starts


def _raise_faults(flags: int, job: Job) -> None:
    if flags & BAD_WEIGHT:
        refuse_bad_weights(job)
    is_strict = job.nan_policy not in SPOILING
    if flags & NOT_FINITE and job.nan_policy != "propagate":
        refuse_bad_values(job, range(job.shape[MODEL] if is_strict else 1))
    if flags & UNDERFLOW or (flags & NOT_FINITE and is_strict):
        raise out_of_range("in some window, y_true and y_pred have a spread")
