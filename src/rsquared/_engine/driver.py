"""Accumulate a whole job: read it block by block, and choose a kernel for each."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._inputs.faults import resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, ROW, Job, Operand
from .._inputs.sources import Index
from .._kernels.accumulate import accumulate_kernel
from .._kernels.state import word_count
from .._kernels.variant import ACROSS_MIN_CELLS, Encoding, Variant, encoding_of
from .tiles import choose_cell_axis, tiles
from .units import add_block

# With fewer models than this, summing the target on its own costs more than it saves.
_SHARING_MODELS = 4


def accumulate(job: Job, *, full: bool, nan_policy: str) -> Array:
    """The states of a job, shaped `(words, models, outputs)`."""
    cell_axis, prefer_across = choose_cell_axis(job)
    outer_axis = MODEL + OUTPUT - cell_axis
    readers = [_Reader(each, (outer_axis, cell_axis, ROW)) for each in job.operands]
    states = np.zeros((word_count(full), job.shape[outer_axis], job.shape[cell_axis]))
    omit = nan_policy == "omit"

    def add(tile: Index) -> bool:
        blocks = [reader.read(tile) for reader in readers]
        own_states = states[:, tile[outer_axis], tile[cell_axis]]
        cells = own_states.shape[2]
        across = (
            prefer_across
            and cells >= ACROSS_MIN_CELLS
            and all(offsets is None or offsets.shape[1] == 1 for _, _, offsets in blocks)
        )
        shared = cell_axis == MODEL and cells >= _SHARING_MODELS and not omit
        encodings: list[Any] = [None, None, None]
        arrays: list[Array | None] = [None] * 6
        for position, (values, mask, offsets) in enumerate(blocks):
            encodings[position] = _encoding(values, mask, offsets, 1 if across else 2)
            arrays[position], arrays[position + 3] = values, offsets if mask is None else mask
        kernel = accumulate_kernel(Variant._make((*encodings, full, omit, across, shared)))
        rows = tile[ROW].stop - tile[ROW].start
        return add_block(kernel, own_states, rows, arrays, full=full, across=across)

    finite = True
    for tile in tiles(job, cell_axis, prefer_across):
        for piece in _single_blocks(readers, tile):
            finite &= add(piece)
    result = states.transpose(0, 2, 1) if cell_axis == MODEL else states
    if not finite:
        resolve_non_finite(result, job.layout, nan_policy, job)
    return result


def _single_blocks(readers: list["_Reader"], tile: Index) -> Iterator[Index]:
    """Pieces of a tile, each of which is one block of every input."""
    for reader in readers:
        if pieces := reader.split(tile):
            for piece in pieces:
                yield from _single_blocks(readers, piece)
            return
    yield tile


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

    def read(self, tile: Index) -> list[Any]:
        block = self._source.read(tuple([tile[axis] for axis in self._axes]))
        return [
            None if array is None else array[self._expand].transpose(self._transpose)
            for array in block
        ]


@functools.cache
def _reordering(axes: tuple[int, ...], order: tuple[int, ...]) -> tuple[Any, tuple[int, ...]]:
    """An index that appends the absent axes, and the transposition that then gives `order`."""
    absent = tuple(axis for axis in order if axis not in axes)
    return (..., *[None] * len(absent)), tuple(map((axes + absent).index, order))
