"""Accumulate a whole job: choose a kernel for each block, and merge the tiles' states in order."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._inputs.faults import resolve_non_finite
from .._inputs.job import MODEL, ROW, Job, Operand
from .._inputs.sources import Index
from .._kernels.accumulate import accumulate_kernel
from .._kernels.combine import combine_kernel
from .._kernels.state import word_count
from .._kernels.variant import ACROSS_MIN_CELLS, Encoding, Variant, encoding_of, is_readable
from . import pool
from .tiles import SMALLEST_TILE, Tiling

# With fewer models than this, summing the target on its own costs more than it saves.
_SHARING_MODELS = 4


def accumulate(job: Job, *, full: bool, nan_policy: str) -> Array:
    """The states of a job, shaped `(words, models, outputs)`."""
    run = _Accumulation(job, full, omit=nan_policy == "omit")
    if run.tiling.count == 1:
        run.add_tile(0)
    else:
        serial = any(each.source.serial for each in job.operands)
        pool.run_in_order(run.add_tile, run.tiling.count, 1 if serial else pool.get_num_threads())
    states = run.states.transpose(0, 2, 1) if run.tiling.cell_axis == MODEL else run.states
    if not run.finite:
        resolve_non_finite(states, job.layout, nan_policy, job)
    return states


class _Accumulation:
    def __init__(self, job: Job, full: bool, *, omit: bool) -> None:
        self.tiling = tiling = Tiling(job)
        self._full, self._omit = full, omit
        self._outer_axis, self._cell_axis = tiling.outer_axis, tiling.cell_axis
        self._readers = [
            _Reader(each, (tiling.outer_axis, tiling.cell_axis, ROW)) for each in job.operands
        ]
        self.states = np.zeros(
            (word_count(full), job.shape[tiling.outer_axis], job.shape[tiling.cell_axis])
        )
        self.finite = True

    def add_tile(self, number: int) -> pool.Finish:
        tile = self.tiling[number]
        total = self.states[:, tile[self._outer_axis], tile[self._cell_axis]]
        if tile[ROW].start == 0:
            self._add(tile, total)
            return None
        part = np.zeros(total.shape)
        self._add(tile, part)
        return lambda: self._note(combine_kernel(self._full)(total, part))

    def _note(self, finite: int) -> None:
        if not finite:
            self.finite = False

    def _add(self, tile: Index, states: Array) -> None:
        for reader in self._readers:
            if pieces := reader.split(tile):
                for piece in pieces:
                    outer, cell = (
                        slice(
                            piece[axis].start - tile[axis].start,
                            piece[axis].stop - tile[axis].start,
                        )
                        for axis in (self._outer_axis, self._cell_axis)
                    )
                    self._add(piece, states[:, outer, cell])
                return

        blocks = [reader.read(tile) for reader in self._readers]
        cells = states.shape[2]
        across = (
            self.tiling.across
            and cells >= ACROSS_MIN_CELLS
            and all(offsets is None or offsets.shape[1] == 1 for _, _, offsets in blocks)
        )
        shared = self._cell_axis == MODEL and cells >= _SHARING_MODELS and not self._omit
        encodings: list[Any] = [None, None, None]
        arrays: list[Array | None] = [None] * 6
        for position, (values, mask, offsets) in enumerate(blocks):
            encodings[position] = _encoding(values, mask, offsets, 1 if across else 2)
            arrays[position], arrays[position + 3] = values, offsets if mask is None else mask
        variant = Variant._make((*encodings, self._full, self._omit, across, shared))
        self._note(accumulate_kernel(variant)(states, *arrays))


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


def add_vectors(states: Array, true: Any, pred: Any, weight: Any, full: bool, omit: bool) -> int:
    """The short way, for hot loops: add small plain vectors to a single state, in place.

    Returns false, leaving `states` in any condition, for other input or if anything is not
    finite. `accumulate` then does the job or names the fault.
    """
    if type(true) is not np.ndarray or type(pred) is not np.ndarray:
        return False
    shape = true.shape
    if shape != pred.shape or true.size >= _LONGEST_VECTOR:
        return False
    if weight is None:
        kernel = _vector_kernel(full, omit, true.dtype, true.strides, pred.dtype, pred.strides)
    elif type(weight) is np.ndarray and weight.shape == shape:
        kernel = _vector_kernel(
            full,
            omit,
            true.dtype,
            true.strides,
            pred.dtype,
            pred.strides,
            weight.dtype,
            weight.strides,
        )
    else:
        return False
    return kernel is not None and kernel(states, true, pred, weight, None, None, None)


_LONGEST_VECTOR = 2 * SMALLEST_TILE


@functools.lru_cache(maxsize=256)
def _vector_kernel(full: bool, omit: bool, *dtypes_and_strides: Any) -> Callable[..., int] | None:
    encodings: list[Any] = [None, None, None]
    pairs = zip(dtypes_and_strides[::2], dtypes_and_strides[1::2], strict=True)
    for position, (dtype, strides) in enumerate(pairs):
        if len(strides) != 1 or not is_readable(dtype):
            return None
        encodings[position] = encoding_of(dtype, strides[0])
    return accumulate_kernel(Variant._make((*encodings, full, omit, False, False)))
