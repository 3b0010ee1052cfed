"""Which address to prefetch, for each way of walking a block. No result depends on this."""

from collections.abc import Callable

from .._codegen import simd
from .._codegen.simd import Value, where
from .panel import Panel
from .reading import CELL, ROW, Position, Reader
from .variant import BANDS, Variant

_CACHE_LINE = 64
_STREAM_CELLS = 8
# Bytes to look ahead. The fewer the streams, the further, to keep as many loads in flight.
_AHEAD_ACROSS, _AHEAD_DOWN, _AHEAD_ALONE = 384, 1024, 4096

# Given a row, and the middle of its run.
type Prefetch = Callable[[Value, Value], None]


def down(
    variant: Variant, panel: Panel, source: Reader, start: Position, length: Value, *, alone: bool
) -> Prefetch:
    """The prefetch for each row of one cell's block, which begins at `start`."""
    cells = panel.stop_cell - panel.first_cell
    size, strides, at_once = source.encoding.size, source.values.strides, variant.cells_at_once
    rows_ahead = simd.minimum(length, (_AHEAD_ALONE if alone else _AHEAD_DOWN) // size)
    turning_row = length - rows_ahead
    # The address for a row is `row * step` past `before`, or from `turning_row` on past `after`.
    before = source.address(start) + rows_ahead * strides[ROW]

    if source.encoding.step == 1:
        step = simd.index(size)
        next_cell = simd.minimum(start.cell + at_once, panel.stop_cell - 1)
        after = source.address(start._replace(cell=next_cell)) - turning_row * size
        after = where((cells > 1) & strides[CELL].differs(0), after, before)
        # Short cells back to back are one stream. It is fetched as several, a few cells long each.
        other_way = strides[CELL].equals(length * size) & (strides[CELL] <= _AHEAD_ALONE)
        place = (start.cell - panel.first_cell) & (at_once * _STREAM_CELLS - 1)
        cells_on = (at_once + place % at_once) * _STREAM_CELLS + place // at_once - place
        other_start, other_step = source.address(start) + cells_on * strides[CELL], step
    else:
        step, after = strides[ROW], before
        # Interleaved cells all read the same lines, so each fetches a share of the next block.
        other_way = (cells > 1) & (strides[CELL] > 0) & (strides[CELL] < strides[ROW])
        other_step = step // cells
        other_start = source.address(Position(start.outer, panel.first_cell, start.row + length))
        other_start += (start.cell - panel.first_cell) * length * other_step
    before, after = where(other_way, other_start, before), where(other_way, other_start, after)
    step = where(other_way, other_step, step)

    def prefetch(row: Value, middle: Value) -> None:
        # Where a step reads under a line, a whole run turns at once, outside the inner loop.
        place = middle if variant.lanes * size < _CACHE_LINE else row
        for line in range(0, variant.lanes * size, _CACHE_LINE):
            simd.prefetch(where(place < turning_row, before, after) + row * step + line)

    return prefetch


def along(variant: Variant, source: Reader, start: Position) -> Prefetch:
    """The prefetch for each row of a lone vector, from `start` on."""
    size = source.encoding.size

    def prefetch(row: Value, _: Value) -> None:
        # A step that reads less than a line is bound by arithmetic, which a prefetch would slow.
        for line in range(0, variant.lanes * size - _CACHE_LINE + 1, _CACHE_LINE):
            simd.prefetch(source.address_on(start, row + (_AHEAD_DOWN + line) // size))

    return prefetch


def across(
    panel: Panel, source: Reader, first_row: Value, band: Value, row: Value
) -> Callable[[Value], Value]:
    """From a cell, in a row of a block's first band, to the address that is read a little later."""
    width = panel.stop_cell - panel.first_cell
    cells = simd.index(_AHEAD_ACROSS // source.encoding.size)
    rows_on = cells // width
    cells_on = cells - rows_on * width

    def origin(cell: Value, row: Value) -> Value:
        row = where(row < first_row + band, row, row + band * (BANDS - 1))  # into the next block
        return source.address(Position(panel.outer, cell, row))

    before, after = origin(cells_on, row + rows_on), origin(cells_on - width, row + rows_on + 1)
    turning_cell, stride = panel.stop_cell - cells_on, source.values.strides[CELL]
    return lambda cell: where(cell < turning_cell, before, after) + cell * stride


def short_rows(source: Reader, first: Position, rows: Value, lanes: int) -> Callable[[Value], None]:
    """The prefetch for each row of one vector of cells."""
    size, (_, cell_stride, row_stride) = source.encoding.size, source.values.strides
    # Cells that hold their rows, and narrow rows, are one stream. Else each row is its own.
    is_stream = (cell_stride > row_stride) | (row_stride <= _AHEAD_ACROSS)
    origin = source.address(first._replace(cell=where(cell_stride > row_stride, first.cell, 0)))
    rank = where(cell_stride > row_stride, 0, first.cell * rows * size)
    start = where(is_stream, origin + rank + _AHEAD_ALONE, source.address(first) + _AHEAD_ACROSS)
    step = where(is_stream, lanes * simd.minimum(cell_stride, row_stride), row_stride)
    return lambda row: simd.prefetch(start + row * step)
