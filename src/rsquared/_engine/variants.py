"""Choose the kernel that suits some blocks, and run it."""

from typing import NamedTuple

import numpy as np

from .._inputs.blocks import Array, Block
from .._inputs.job import MODEL, Job
from .._kernels.accumulate import accumulate_kernel
from .._kernels.variant import ACROSS_MIN_CELLS, Variant
from . import feed
from .tiles import choose_cell_axis
from .units import add_block

# With fewer models than this, summing the target on its own costs more than it saves.
_SHARING_MODELS = 4
_WIDENED_TARGET = 2**18  # The longest float32 target to copy as float64, in 2 MiB.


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
        widened = Block(true.astype(np.float64), true_mask)
        variant, arrays = variant_for([widened, *blocks[1:]], wishes)
    kernel = accumulate_kernel(variant)
    return add_block(kernel, states, arrays, full=variant.full, across=variant.across, fresh=fresh)
