"""Cut a job into tiles, which are read and added one after another."""

import itertools
import math
from collections.abc import Iterator

from .._core.reading import ROW
from .._core.variant import ACROSS_MIN_CELLS, ACROSS_PANEL_CELLS, DOWN_PANEL_CELLS
from .._inputs.job import MODEL, OUTPUT, Job, Operand
from .._inputs.sources import Index, everything

# Values in a tile. Each costs 0.1 ms to set up, and sets a floor under the size of its units.
TILE = 2**27
# Values in a tile that is copied to be read, unless the chunks of its store are larger.
_CONVERTED_TILE = 2**18
# Panels side by side in a tile, where there are that many, for threads to take one each.
_PANELS = 4


def choose_cell_axis(job: Job) -> tuple[int, bool]:
    """The axis whose cells a kernel takes together, and whether vectors should run across it."""
    pred, shape = job.inputs.pred, job.shape
    strides = dict(zip(pred.axes, map(abs, pred.source.strides), strict=True))
    row_stride = strides[ROW] if shape[ROW] > 1 else math.inf
    tighter = [axis for axis in (OUTPUT, MODEL) if shape[axis] > 1 and strides[axis] < row_stride]
    if wide := [axis for axis in tighter if shape[axis] >= ACROSS_MIN_CELLS and strides[axis]]:
        return min(wide, key=strides.__getitem__), True
    # Interleaved outputs must be read while still in the cache; else models share their target.
    if OUTPUT in tighter or shape[OUTPUT] > shape[MODEL]:
        return OUTPUT, False
    return MODEL, False


def is_one_tile(job: Job) -> bool:
    """Unless an input is copied to be read."""
    return 0 < math.prod(job.shape) <= TILE


def tiles(job: Job, cell_axis: int, across: bool) -> Iterator[Index]:
    """Slices of the models, outputs and rows. Those of any one cell come in row order."""
    shape = job.shape
    if shape[ROW] == 0:
        return
    chunked = [each for each in (job.inputs.pred, *job.inputs.of_target) if each.source.chunks]
    if not chunked and is_one_tile(job):
        yield everything(shape)
        return

    size = _CONVERTED_TILE if chunked else TILE
    cells = (ACROSS_PANEL_CELLS if across else DOWN_PANEL_CELLS) * (1 if chunked else _PANELS)
    if any(each.source.piecewise for each in job.inputs.present if cell_axis in each.axes):
        cells = 1
    extent = [0, 0, 0]
    extent[cell_axis] = cells = _even(shape[cell_axis], max(cells, size // shape[ROW]))
    extent[ROW] = rows = _even(shape[ROW], max(1, size // cells))
    outer_axis = MODEL + OUTPUT - cell_axis
    extent[outer_axis] = _even(shape[outer_axis], max(1, size // (cells * rows)))
    if chunked:
        extent = _whole_chunks(extent, shape, chunked[0])

    def spans(axis: int) -> Iterator[slice]:
        for start in range(0, shape[axis], extent[axis]):
            yield slice(start, min(start + extent[axis], shape[axis]))

    cell_spans = list(itertools.product(spans(MODEL), spans(OUTPUT)))
    if any(MODEL not in each.axes for each in chunked):
        # All models meet a piece of the target while it is at hand.
        yield from ((*cell, row) for row in spans(ROW) for cell in cell_spans)
    else:
        # Each model's rows in turn, which reads a file in order.
        yield from ((*cell, row) for cell in cell_spans for row in spans(ROW))


def few_rows_at_a_time(tile: Index) -> list[Index]:
    """Parts of a tile that are small enough to copy, as far as cutting its rows can make them."""
    models, outputs, rows = tile
    step = max(
        1, _CONVERTED_TILE // ((models.stop - models.start) * (outputs.stop - outputs.start))
    )
    starts = range(rows.start, rows.stop, step)
    return [(models, outputs, slice(start, min(start + step, rows.stop))) for start in starts]


def _even(length: int, step: int) -> int:
    """A step near `step` that leaves no thin remainder."""
    return -(-length // max(1, round(length / step)))


def _whole_chunks(extent: list[int], shape: tuple[int, ...], operand: Operand) -> list[int]:
    """The nearest extent of whole chunks; else the store would decode each chunk many times."""
    chunks = dict(zip(operand.axes, operand.source.chunks or (), strict=True))
    chunk = [min(chunks.get(axis, 1), length) for axis, length in enumerate(shape)]
    counts = [-(-length // each) for length, each in zip(extent, chunk, strict=True)]
    while math.prod(counts) * math.prod(chunk) > 1.5 * _CONVERTED_TILE and max(counts) > 1:
        counts[counts.index(max(counts))] //= 2
    return [count * each for count, each in zip(counts, chunk, strict=True)]
