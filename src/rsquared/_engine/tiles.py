"""Cut a job into tiles. The cuts never depend on the thread count, so neither does a result."""

import math
from collections.abc import Sequence

from .._inputs.job import MODEL, OUTPUT, ROW, Job, Operand
from .._kernels.variant import ACROSS_MIN_CELLS, ACROSS_PANEL_CELLS, DOWN_PANEL_CELLS

# Below twice this many values, waking a second thread costs more than it saves.
SMALLEST_TILE = 2**18
# Ctrl-C is noticed between tiles, and a tile of a memory map may come from a slow disk.
_LARGEST_TILE = 2**21
_TILES_WANTED = 48
_CONVERTED_TILE = 2**17
# Each tile's states are made and merged, which is dear if a tile has many cells and few rows.
_ACROSS_ROWS = 1024

Tile = tuple[slice, slice, slice]  # models, outputs, rows


class Tiling:
    """A sequence of tiles. For any one cell, they come in row order."""

    def __init__(self, job: Job) -> None:
        self.shape = shape = job.shape
        pred = job.operands[1]
        strides = {
            axis: abs(stride) if shape[axis] > 1 else math.inf
            for axis, stride in zip(pred.axes, pred.source.strides, strict=True)
        }
        # Vectors can run across an axis that is wide enough, and tighter in memory than the rows.
        wide = [
            axis
            for axis in (OUTPUT, MODEL)
            if shape[axis] >= ACROSS_MIN_CELLS and 0 < strides[axis] < strides[ROW]
        ]
        self.across = bool(wide)
        self.cell_axis = min(wide, key=strides.__getitem__) if wide else MODEL
        if not wide and shape[OUTPUT] > 1 and (shape[MODEL] < 4 or strides[OUTPUT] < strides[ROW]):
            self.cell_axis = OUTPUT  # Interleaved outputs are then read while still in the cache.
        self.outer_axis = MODEL + OUTPUT - self.cell_axis

        chunked = [each for each in (pred, *job.operands[::2]) if each.source.chunks]
        if not chunked and math.prod(shape) < 2 * SMALLEST_TILE:
            self._edges: list[Sequence[int]] = [(0, length) for length in shape]
        else:
            self._edges = self._cut(job, chunked)
        # Rows change fastest, which reads a file in order, unless the target is dear to reread.
        rereads = any(each.source.serial for each in job.operands[::2])
        self._order = (OUTPUT, MODEL, ROW) if rereads else (ROW, OUTPUT, MODEL)
        self.count = math.prod(len(edges) - 1 for edges in self._edges) if shape[ROW] else 0

    def __getitem__(self, number: int) -> Tile:
        spans = [slice(0)] * 3
        for axis in self._order:
            edges = self._edges[axis]
            number, position = divmod(number, len(edges) - 1)
            spans[axis] = slice(edges[position], edges[position + 1])
        return spans[MODEL], spans[OUTPUT], spans[ROW]

    def _cut(self, job: Job, chunked: list[Operand]) -> list[Sequence[int]]:
        shape = self.shape
        total, rows = math.prod(shape), max(1, shape[ROW])
        size = min(max(total // _TILES_WANTED, SMALLEST_TILE), _LARGEST_TILE)
        if chunked:
            size = _CONVERTED_TILE
        if self.across:
            least_rows = 64 if chunked else _ACROSS_ROWS
            cells = ACROSS_PANEL_CELLS
        else:
            least_rows = 1
            piecewise = any(
                each.source.piecewise for each in job.operands if self.cell_axis in each.axes
            )
            cells = max(size // rows, 1 if piecewise else DOWN_PANEL_CELLS)

        extent = [0, 0, 0]
        extent[self.cell_axis] = cells = min(cells, shape[self.cell_axis])
        extent[ROW] = rows = min(rows, max(size // cells, least_rows))
        extent[self.outer_axis] = min(shape[self.outer_axis], max(1, size // (cells * rows)))
        if not chunked:
            return [_even_edges(length, step) for length, step in zip(shape, extent, strict=True)]

        # Whole chunks only, or the store would decode each of them many times.
        chunk = dict(zip(chunked[0].axes, chunked[0].source.chunks or (), strict=True))
        unit = [min(chunk.get(axis, 1), max(1, shape[axis])) for axis in range(3)]
        units = [max(1, length // each) for length, each in zip(extent, unit, strict=True)]
        while math.prod(units) * math.prod(unit) > 2 * size and max(units) > 1:
            units[units.index(max(units))] //= 2
        return [
            [*range(0, max(1, length), count * each), length]
            for length, count, each in zip(shape, units, unit, strict=True)
        ]


def _even_edges(length: int, step: int) -> list[int]:
    """Near-equal parts of about `step`. Inner edges fall on whole vectors where that is close."""
    parts = max(1, round(length / step))
    unit = 64 if step >= 1024 else 4 if step >= 16 else 1
    return [*(length * part // parts // unit * unit for part in range(parts)), length]
