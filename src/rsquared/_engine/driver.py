"""Accumulate a whole job: read it block by block, and choose a kernel for each."""

from typing import NamedTuple

import numpy as np

from .._inputs.blocks import Array, Block
from .._inputs.faults import resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, ROW, Job
from .._kernels.accumulate import accumulate_kernel
from .._kernels.combine import combine_kernel
from .._kernels.state import word_count
from .._kernels.variant import ACROSS_MIN_CELLS, Variant
from . import feed
from .tiles import choose_cell_axis
from .units import add_block

# With fewer models than this, summing the target on its own costs more than it saves.
_SHARING_MODELS = 4
_WIDENED_TARGET = 2**18  # The longest float32 target to copy as float64, in 2 MiB.
# Rows of a vector or two are folded to about this many cells, if there are enough of them.
_FOLDED_CELLS, _FOLDED_FROM_ROWS = 128, 2**17


def accumulate(job: Job, *, full: bool, nan_policy: str) -> Array:
    """The states of a job, shaped `(words, models, outputs)`."""
    cell_axis, wishes = wishes_for(job, full, nan_policy == "omit")
    outer_axis = MODEL + OUTPUT - cell_axis
    allocate = np.empty if job.shape[ROW] else np.zeros
    states = allocate((word_count(full), job.shape[outer_axis], job.shape[cell_axis]))

    finite = True
    for piece, blocks in feed.pieces(job, cell_axis, wishes.across):
        own_states = states[:, piece[outer_axis], piece[cell_axis]]
        add = _add_interleaved if are_interleaved(blocks) else add_blocks
        finite &= add(own_states, blocks, wishes, fresh=piece[ROW].start == 0)
    if cell_axis == MODEL:
        states = states.transpose(0, 2, 1)
    if not finite:
        resolve_non_finite(states, job.layout, nan_policy, job)
    return states


class Wishes(NamedTuple):
    """Four fields of a `Variant`. A block may be too narrow for the last two."""

    full: bool
    omit: bool
    across: bool
    shared: bool


def wishes_for(job: Job, full: bool, omit: bool) -> tuple[int, Wishes]:
    """The axis of the cells, and the variant that suits the layout."""
    cell_axis, across = choose_cell_axis(job)
    return cell_axis, Wishes(full, omit, across, shared=cell_axis == MODEL and not omit)


def variant_for(blocks: list[Block], wishes: Wishes) -> tuple[Variant, list[Array | None]]:
    """The variant that these blocks allow, and the arrays for its kernel."""
    values, _, offsets = blocks[1]
    cells = values.shape[1] if offsets is None else max(values.shape[1], offsets.shape[1])
    across = (
        wishes.across
        and cells >= ACROSS_MIN_CELLS
        and all(offsets is None or offsets.shape[1] == 1 for _, _, offsets in blocks)
    )
    encodings, arrays = feed.arguments(blocks, lane_axis=1 if across else 2)
    shared = wishes.shared and cells >= _SHARING_MODELS
    return Variant(*encodings, wishes.full, wishes.omit, across, shared), arrays


def add_blocks(states: Array, blocks: list[Block], wishes: Wishes, *, fresh: bool) -> bool:
    variant, arrays = variant_for(blocks, wishes)
    true, true_mask, true_offsets = blocks[0]
    is_small = true_offsets is None and true.size <= _WIDENED_TARGET
    if variant.shared and not variant.across and true.dtype == np.float32 and is_small:
        # Every model rereads the target, and would convert it again.
        variant, arrays = variant_for(
            [Block(true.astype(np.float64), true_mask), *blocks[1:]], wishes
        )
    kernel = accumulate_kernel(variant)
    return add_block(kernel, states, arrays, full=variant.full, across=variant.across, fresh=fresh)


def are_interleaved(blocks: list[Block]) -> bool:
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


def _add_interleaved(states: Array, blocks: list[Block], wishes: Wishes, *, fresh: bool) -> bool:
    """Read several rows as one wide row of whole vectors, and then merge each cell's copies."""
    (words, outers, cells), rows = states.shape, blocks[1].values.shape[2]
    fold = ACROSS_MIN_CELLS * -(-_FOLDED_CELLS // (cells * ACROSS_MIN_CELLS))
    whole = (rows - 1) // fold * fold
    add_blocks(states, [Block(each.values[..., whole:]) for each in blocks], wishes, fresh=fresh)

    def folded(values: Array) -> Block:
        runs = values[..., :whole].swapaxes(1, 2).reshape(len(values), -1, fold * cells)
        return Block(runs.swapaxes(1, 2))

    copies = np.empty((words, outers, fold * cells))
    add_blocks(
        copies, [folded(each.values) for each in blocks], wishes._replace(across=True), fresh=True
    )
    parts = copies.reshape(words, outers, fold, cells).swapaxes(1, 2).reshape(words, -1, cells)
    return bool(combine_kernel(wishes.full)(states, np.ascontiguousarray(parts)))
