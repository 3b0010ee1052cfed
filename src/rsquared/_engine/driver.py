"""Accumulate a whole job: read it block by block, and choose a kernel for each."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._inputs.blocks import Array, Block, gathered
from .._inputs.faults import resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, ROW, Job, Operand
from .._inputs.sources import Index
from .._kernels.accumulate import accumulate_kernel
from .._kernels.combine import combine_kernel
from .._kernels.state import word_count
from .._kernels.variant import ACROSS_MIN_CELLS, Encoding, Variant, encoding_of
from .tiles import choose_cell_axis, few_rows_at_a_time, tiles
from .units import add_block

# With fewer models than this, summing the target on its own costs more than it saves.
_SHARING_MODELS = 4
_WIDENED_TARGET = 2**18
# Rows of a vector or two are folded to about this many cells, if there are enough of them.
_FOLDED_CELLS, _FOLDED_FROM_ROWS = 128, 2**17


def accumulate(job: Job, *, full: bool, nan_policy: str) -> Array:
    """The states of a job, shaped `(words, models, outputs)`."""
    cell_axis, across = choose_cell_axis(job)
    outer_axis = MODEL + OUTPUT - cell_axis
    readers = [_Reader(each, (outer_axis, cell_axis, ROW)) for each in job.operands]
    omit = nan_policy == "omit"
    wishes = _Wishes(full, omit, across, shared=cell_axis == MODEL and not omit)
    allocate = np.empty if job.shape[ROW] else np.zeros
    states = allocate((word_count(full), job.shape[outer_axis], job.shape[cell_axis]))

    finite = True
    for tile in tiles(job, cell_axis, across):
        for piece, blocks in _read(readers, tile):
            own_states = states[:, piece[outer_axis], piece[cell_axis]]
            add = _add_interleaved if _are_interleaved(blocks) else _add
            finite &= add(own_states, blocks, wishes, fresh=piece[ROW].start == 0)
    if cell_axis == MODEL:
        states = states.transpose(0, 2, 1)
    if not finite:
        resolve_non_finite(states, job.layout, nan_policy, job)
    return states


class _Wishes(NamedTuple):
    """Four fields of a `Variant`. A block may be too narrow for the last two."""

    full: bool
    omit: bool
    across: bool
    shared: bool


def _add(states: Array, blocks: list[Block], wishes: _Wishes, *, fresh: bool) -> bool:
    full, omit, across, shared = wishes
    cells = states.shape[2]
    shared = shared and cells >= _SHARING_MODELS
    across = (
        across
        and cells >= ACROSS_MIN_CELLS
        and all(offsets is None or offsets.shape[1] == 1 for _, _, offsets in blocks)
    )
    true, true_mask, true_offsets = blocks[0]
    is_small = true_offsets is None and true.size <= _WIDENED_TARGET
    if shared and not across and true.dtype == np.float32 and is_small:
        # Every model rereads the target, and would convert it again.
        blocks = [Block(true.astype(np.float64), true_mask), *blocks[1:]]
    encodings: list[Any] = [None, None, None]
    arrays: list[Array | None] = [None] * 6
    for position, (values, mask, offsets) in enumerate(blocks):
        assert values.shape[2] == blocks[1].values.shape[2], "the kernel would read out of bounds"
        encodings[position] = _encoding(values, mask, offsets, 1 if across else 2)
        arrays[position], arrays[position + 3] = values, offsets if mask is None else mask
    kernel = accumulate_kernel(Variant._make((*encodings, full, omit, across, shared, True)))
    return add_block(kernel, states, arrays, full=full, across=across, fresh=fresh)


def _are_interleaved(blocks: list[Block]) -> bool:
    """Whether all are long runs of rows with a few cells each, such as `(n, 3)` in C order."""
    _, cells, rows = blocks[1].values.shape
    return (
        1 < cells <= _FOLDED_CELLS // ACROSS_MIN_CELLS
        and rows >= _FOLDED_FROM_ROWS
        and all(
            mask is None
            and offsets is None
            and values.shape[1] == cells
            and values.strides[1:] == (values.itemsize, values.itemsize * cells)
            for values, mask, offsets in blocks
        )
    )


def _add_interleaved(states: Array, blocks: list[Block], wishes: _Wishes, *, fresh: bool) -> bool:
    """Read several rows as one wide row of whole vectors, and then merge each cell's copies."""
    (words, outers, cells), rows = states.shape, blocks[1].values.shape[2]
    fold = ACROSS_MIN_CELLS * -(-_FOLDED_CELLS // (cells * ACROSS_MIN_CELLS))
    whole = (rows - 1) // fold * fold
    _add(states, [Block(each.values[..., whole:]) for each in blocks], wishes, fresh=fresh)

    def folded(values: Array) -> Block:
        runs = values[..., :whole].swapaxes(1, 2).reshape(len(values), -1, fold * cells)
        return Block(runs.swapaxes(1, 2))

    copies = np.empty((words, outers, fold * cells))
    _add(copies, [folded(each.values) for each in blocks], wishes._replace(across=True), fresh=True)
    parts = copies.reshape(words, outers, fold, cells).swapaxes(1, 2).reshape(words, -1, cells)
    return bool(combine_kernel(wishes.full)(states, np.ascontiguousarray(parts)))


def _read(readers: list["_Reader"], tile: Index) -> Iterator[tuple[Index, list[Block]]]:
    """Pieces of a tile that are one block of every input, with those blocks."""
    pieces = next(filter(None, (reader.split(tile) for reader in readers)), None)
    if pieces is None:
        blocks = [reader.read(tile) for reader in readers]
        if not any(map(_has_scattered_rows, blocks)):
            yield tile, blocks
            return
        # Kernels follow offsets from cell to cell but not from row to row, so these are copied.
        if len(pieces := few_rows_at_a_time(tile)) == 1:
            yield tile, [gathered(each) if _has_scattered_rows(each) else each for each in blocks]
            return
    for piece in pieces:
        yield from _read(readers, piece)


def _has_scattered_rows(block: Block) -> bool:
    return block.offsets is not None and block.offsets.shape[2] > 1


def _encoding(values: Array, mask: Array | None, offsets: Array | None, lane_axis: int) -> Encoding:
    def stride(array: Array) -> int:
        if array.shape[lane_axis] > 1:
            return array.strides[lane_axis]
        # A lone cell stands for all of them; a lone row can use the commonest kernel.
        return 0 if lane_axis == 1 else array.itemsize

    mask_stride = None if mask is None else stride(mask)
    return encoding_of(values.dtype, stride(values), mask_stride, offsets is not None)


class _Reader:
    """An operand addressed by tiles, whose blocks have their axes in a kernel's order."""

    def __init__(self, operand: Operand, order: tuple[int, int, int]) -> None:
        self._source, self._axes = operand.source, operand.axes
        self._expand, self._transpose = _reordering(operand.axes, order)

    def split(self, tile: Index) -> list[Index] | None:
        pieces = self._source.split(tuple([tile[axis] for axis in self._axes]))
        if pieces is None:
            return None
        spans = [dict(zip(self._axes, piece, strict=True)) for piece in pieces]
        return [tuple(each.get(axis, span) for axis, span in enumerate(tile)) for each in spans]

    def read(self, tile: Index) -> Block:
        values, mask, offsets = self._source.read(tuple([tile[axis] for axis in self._axes]))
        expand, order = self._expand, self._transpose
        return Block(
            values[expand].transpose(order),
            None if mask is None else mask[expand].transpose(order),
            None if offsets is None else offsets[expand].transpose(order),
        )


@functools.cache
def _reordering(axes: tuple[int, ...], order: tuple[int, ...]) -> tuple[Any, tuple[int, ...]]:
    """An index that appends the absent axes, and the transposition that then gives `order`."""
    absent = tuple(axis for axis in order if axis not in axes)
    return (..., *[None] * len(absent)), tuple(map((axes + absent).index, order))
