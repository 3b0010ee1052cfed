"""Deal cells and rows out to a GPU's threads. The shape alone decides, so every run adds alike."""

from typing import Any, NamedTuple

from .._core.variant import TERMS_PER_RUN

BLOCK_THREADS = 256
_WARP, _WIDEST_TILE = 32, 128
_THREADS_WANTED = 2**20  # Many waves, so that the last one's idle cores cost little.
_FEWEST_ROWS = 16  # for a thread, beside which merging its state costs little
_MOST_ROWS = 48 * TERMS_PER_RUN  # It keeps a thread's sums to 80 roundings.


class Deal(NamedTuple):
    """A block of threads takes one tile of columns through one segment of the rows.

    A column is one cell, or several that lie `lane_step` apart. Of a block's threads, `slots` take
    turns at the rows of each column. Those that read neighbouring addresses are neighbours.
    """

    outers: Any
    cells: Any
    rows: Any
    columns: Any
    lane_step: Any
    tile_columns: Any
    slots: Any
    slot_step: Any  # from a thread to the one in the next slot: 1, or else `tile_columns`
    segment_rows: Any

    @property
    def tiles(self) -> Any:
        return (self.columns + self.tile_columns - 1) // self.tile_columns

    @property
    def segments(self) -> Any:
        return (self.rows + self.segment_rows - 1) // self.segment_rows


def deal_rows(shape: tuple[int, ...], lanes: int, across: bool, most_segments: int) -> Deal:
    """`shape` counts outers, cells and rows. With `across`, cells lie closer than rows."""
    outers, cells, rows = shape
    lane_step = cells // lanes
    columns = cells - (lanes - 1) * lane_step  # The last few take some cells a second time.
    slots = _slots(rows // _FEWEST_ROWS)
    if across:
        slots = min(slots, BLOCK_THREADS // (columns if columns <= _WIDEST_TILE else _WARP))
    tile = min(columns, BLOCK_THREADS // slots)
    wanted = _THREADS_WANTED // (outers * columns * slots)
    segments = min(wanted, most_segments, rows // (slots * _FEWEST_ROWS))
    segments = max(segments, -(-rows // (slots * _MOST_ROWS)))
    segment_rows = -(-rows // (segments * slots)) * slots
    slot_step = tile if across else 1
    return Deal(outers, cells, rows, columns, lane_step, tile, slots, slot_step, segment_rows)


def deal_states(cells: int, segments: int) -> Deal:
    """For merging: the states of each segment are one row."""
    tile = min(cells, BLOCK_THREADS // (slots := _slots(segments // 2)))
    return Deal(1, cells, segments, cells, 0, tile, slots, tile, segments)


def _slots(most: int) -> int:
    return min(1 << max(1, most).bit_length() - 1, BLOCK_THREADS)
