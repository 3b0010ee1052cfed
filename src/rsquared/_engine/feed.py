"""Read a job piece by piece, as blocks that have their axes in a kernel's order."""

import functools
from collections.abc import Iterator
from typing import Any

from .._inputs.blocks import Array, Block, gathered
from .._inputs.job import MODEL, OUTPUT, ROW, Job, Operand
from .._inputs.sources import Index, InMemory, everything
from .._kernels.variant import Encoding, encoding_of
from .tiles import few_rows_at_a_time, is_one_tile, tiles

Encodings = tuple[Encoding, Encoding, Encoding | None]
Reorderings = list[tuple[Any, tuple[int, ...]]]


def pieces(
    job: Job, cell_axis: int, across: bool, operands: tuple[Operand, ...] = ()
) -> Iterator[tuple[Index, list[Block]]]:
    """Each piece with a block of every input, or of some. Those of a cell come in row order."""
    order = (MODEL + OUTPUT - cell_axis, cell_axis, ROW)
    if (
        not operands
        and is_one_tile(job)
        and all(type(each.source) is InMemory for each in job.operands)
    ):
        yield everything(job.shape), whole(job, order)
        return
    readers = [_Reader(each, order) for each in operands or job.operands]
    for tile in tiles(job, cell_axis, across):
        yield from _read(readers, tile)


def whole(job: Job, order: tuple[int, int, int]) -> list[Block]:
    """The blocks of a job whose inputs are one block each."""
    return [_reordered(x.source.whole(), *_reordering(x.axes, order)) for x in job.operands]


def reorderings(job: Job, order: tuple[int, int, int]) -> Reorderings:
    return [_reordering(each.axes, order) for each in job.operands]


def reordered(arrays: Any, how: Reorderings) -> list[Any]:
    """The six arrays that a kernel takes, of inputs that are plain arrays."""
    views: list[Any] = [None] * 6
    for position, (expand, order) in enumerate(how):
        views[position] = arrays[position][expand].transpose(order)
    return views


def arguments(blocks: list[Block], lane_axis: int) -> tuple[Encodings, list[Array | None]]:
    """The three encodings of a `Variant`, and the six arrays that its kernel takes."""
    encodings: list[Any] = [None, None, None]
    arrays: list[Array | None] = [None] * 6
    for position, (values, mask, offsets) in enumerate(blocks):
        assert values.shape[2] == blocks[1].values.shape[2], "the kernel would read out of bounds"
        encodings[position] = encoding(blocks[position], lane_axis)
        arrays[position], arrays[position + 3] = values, offsets if mask is None else mask
    return (encodings[0], encodings[1], encodings[2]), arrays


def rows_of(block: Block, rows: slice) -> Block:
    values, mask, offsets = block
    if rows.stop - rows.start == values.shape[2]:
        return block
    return Block(values[..., rows], None if mask is None else mask[..., rows], offsets)


def _read(readers: list["_Reader"], tile: Index) -> Iterator[tuple[Index, list[Block]]]:
    """Pieces of a tile that are one block of every input, with those blocks."""
    parts = next(filter(None, (reader.split(tile) for reader in readers)), None)
    if parts is None:
        blocks = [reader.read(tile) for reader in readers]
        if not any(map(_has_scattered_rows, blocks)):
            yield tile, blocks
            return
        # Kernels follow offsets from cell to cell but not from row to row, so these are copied.
        if len(parts := few_rows_at_a_time(tile)) == 1:
            yield tile, [gathered(each) if _has_scattered_rows(each) else each for each in blocks]
            return
    for part in parts:
        yield from _read(readers, part)


def _has_scattered_rows(block: Block) -> bool:
    return block.offsets is not None and block.offsets.shape[2] > 1


def encoding(block: Block, lane_axis: int) -> Encoding:
    values, mask, offsets = block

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
        parts = self._source.split(tuple([tile[axis] for axis in self._axes]))
        if parts is None:
            return None
        spans = [dict(zip(self._axes, part, strict=True)) for part in parts]
        return [tuple(each.get(axis, span) for axis, span in enumerate(tile)) for each in spans]

    def read(self, tile: Index) -> Block:
        block = self._source.read(tuple([tile[axis] for axis in self._axes]))
        return _reordered(block, self._expand, self._transpose)


def _reordered(block: Block, expand: Any, order: tuple[int, ...]) -> Block:
    values, mask, offsets = block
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
