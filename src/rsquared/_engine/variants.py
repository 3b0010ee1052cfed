"""Choose the kernel that suits some blocks, and run it."""

from typing import NamedTuple

import numpy as np

from .._inputs.blocks import Array, Block
from .._inputs.job import MODEL, OUTPUT, ROW, Job
from .._kernels.accumulate import accumulate_kernel
from .._kernels.variant import ACROSS_MIN_CELLS, Omit, Variant
from . import feed
from .gaps import omit_of
from .tiles import choose_cell_axis
from .units import add_block

# With fewer models than this, summing the target on its own costs more than it saves.
_SHARING_MODELS = 4
# Up to here, keeping sums in registers saves more than reading many rows at once costs.
_ABREAST_ROWS, _ABREAST_NARROW_ROWS, _NARROW_ROW_BYTES = 64, 4096, 96
_WIDENED_TARGET = 2**18  # The longest float32 target to copy as float64, in 2 MiB.


class Wishes(NamedTuple):
    """Five fields of a `Variant`. A block may be too narrow for the last three."""

    full: bool
    omit: Omit
    across: bool
    shared: bool
    abreast: bool = False


def wishes_for(job: Job, full: bool) -> tuple[int, Wishes]:
    """The axis of the cells, and the variant that suits the layout."""
    (cell_axis, across), rows = choose_cell_axis(job), job.shape[ROW]
    pred, is_interleaved = job.operands[1], across or cell_axis == OUTPUT
    row_bytes = abs(pred.source.strides[pred.axes.index(ROW)])
    is_narrow = is_interleaved and job.shape[cell_axis] <= row_bytes <= _NARROW_ROW_BYTES
    abreast = 0 < rows <= (_ABREAST_NARROW_ROWS if is_narrow else _ABREAST_ROWS)
    if abreast and not across:
        widest = MODEL if job.shape[MODEL] >= ACROSS_MIN_CELLS else OUTPUT
        if abreast := job.shape[widest] >= ACROSS_MIN_CELLS:
            cell_axis, across = widest, True
    omit = omit_of(job)
    return cell_axis, Wishes(full, omit, across, cell_axis == MODEL and omit != "pair", abreast)


def variant_for(blocks: list[Block], wishes: Wishes) -> tuple[Variant, list[Array | None]]:
    """The variant that these blocks allow, and the arrays for its kernel."""
    cells = blocks[1].shape[1]
    is_strided = all(offsets is None or offsets.shape[1] == 1 for _, _, offsets in blocks)
    across = wishes.across and cells >= ACROSS_MIN_CELLS and (is_strided or wishes.abreast)
    shared, true = wishes.shared and cells >= _SHARING_MODELS, blocks[0]
    is_small = true.offsets is None and true.values.size <= _WIDENED_TARGET
    if shared and not across and true.values.dtype == np.float32 and is_small:
        # Every model rereads the target, and would convert it again.
        blocks = [true._replace(values=true.values.astype(np.float64)), *blocks[1:]]
    encodings, arrays = feed.arguments(blocks, lane_axis=1 if across else 2)
    abreast = across and wishes.abreast
    return Variant(*encodings, wishes.full, wishes.omit, across, shared, abreast), arrays


def add_blocks(before: Array | None, after: Array, blocks: list[Block], wishes: Wishes) -> bool:
    variant, arrays = variant_for(blocks, wishes)
    return add_block(accumulate_kernel(variant), variant, before, after, arrays)
