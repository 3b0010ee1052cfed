"""Read a job piece by piece, as blocks that have their axes in a kernel's order."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._core.reading import CELL, ROW
from .._core.tasks import Views
from .._core.variant import Encoding, Inputs, encoding_of
from .._inputs.blocks import Array, Block, gathered
from .._inputs.job import MODEL, OUTPUT, Job, Operand
from .._inputs.sources import Index, InMemory, everything
from .tiles import few_rows_at_a_time, is_one_tile, tiles


def axis_order(cell_axis: int) -> tuple[int, int, int]:
    """The axes of a job as a kernel's outer, cell and row."""
    return MODEL + OUTPUT - cell_axis, cell_axis, ROW


def pieces(job: Job, cell_axis: int, across: bool) -> Iterator[tuple[Index, Inputs[Block]]]:
    """Each piece with a block of every input. Those of any one cell come in row order."""
    if is_one_tile(job) and all(type(each.source) is InMemory for each in job.inputs.present):
        yield everything(job.shape), whole(job, cell_axis)
        return
    cutters = job.inputs.map(lambda each: _Cutter(each, axis_order(cell_axis)))
    for tile in tiles(job, cell_axis, across):
        yield from _read(cutters, tile)


def whole(job: Job, cell_axis: int) -> Inputs[Block]:
    """The blocks of a job whose inputs are one block each."""
    order = axis_order(cell_axis)
    return job.inputs.map(lambda x: _reordered(x.source.whole(), *_reordering(x.axes, order)))


def reorderer(job: Job, cell_axis: int) -> Callable[[Array, Array, Any], tuple[Any, Any, Any]]:
    """What `whole` does, for plain arrays that are shaped like the job's."""
    order = axis_order(cell_axis)

    def function_for(each: Operand) -> Callable[[Array], Array]:
        # A kernel supplies absent leading axes itself.
        if each.axes == (trailing := order[-len(each.axes) :]):
            return np.asarray
        if each.axes == trailing[::-1]:
            return np.ndarray.transpose
        index, axes = _reordering(each.axes, order)
        return lambda array: array[index].transpose(axes)

    a, b, c = job.inputs.map(function_for)
    return lambda true, pred, weight: (a(true), b(pred), c and c(weight))


def arguments(blocks: Inputs[Block], lane_axis: int) -> tuple[Inputs[Encoding], Views]:
    """The encodings of a `Variant`, and the arrays that its kernel takes."""
    return encodings_of(blocks, lane_axis), views_of(blocks)


def encodings_of(blocks: Inputs[Block], lane_axis: int) -> Inputs[Encoding]:
    return blocks.map(lambda each: _encoding(each, lane_axis))


def views_of(blocks: Inputs[Block]) -> Views:
    rows = {each.values.shape[ROW] for each in blocks.present}
    assert len(rows) == 1, "the kernel would read out of bounds"
    sides = blocks.map(lambda each: each.offsets if each.mask is None else each.mask)
    return Views(*blocks.map(lambda each: each.values), *sides)


def rows_of(blocks: Inputs[Block], rows: slice) -> Inputs[Block]:
    if rows.stop - rows.start == blocks.pred.values.shape[ROW]:
        return blocks
    return blocks.map(
        lambda x: Block(
            x.values[..., rows], None if x.mask is None else x.mask[..., rows], x.offsets
        )
    )


def _read(cutters: Inputs[_Cutter], tile: Index) -> Iterator[tuple[Index, Inputs[Block]]]:
    """Pieces of a tile that are one block of every input, with those blocks."""
    parts = next(filter(None, (each.split(tile) for each in cutters.present)), None)
    if parts is None:
        blocks = cutters.map(lambda each: each.read(tile))
        if not any(map(_has_scattered_rows, blocks.present)):
            yield tile, blocks
            return
        # Kernels follow offsets from cell to cell but not from row to row, so these are copied.
        if len(parts := few_rows_at_a_time(tile)) == 1:
            yield (
                tile,
                blocks.map(lambda each: gathered(each) if _has_scattered_rows(each) else each),
            )
            return
    for part in parts:
        yield from _read(cutters, part)


def _has_scattered_rows(block: Block) -> bool:
    return block.offsets is not None and block.offsets.shape[2] > 1


def _encoding(block: Block, lane_axis: int) -> Encoding:
    values, mask, offsets = block

    def stride(array: Array) -> int:
        if array.shape[lane_axis] > 1:
            return array.strides[lane_axis]
        # A lone cell stands for all of them; a lone row can use the commonest kernel.
        return 0 if lane_axis == CELL else array.itemsize

    mask_stride = None if mask is None else stride(mask)
    return encoding_of(values.dtype, stride(values), mask_stride, offsets is not None)


class _Cutter:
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
