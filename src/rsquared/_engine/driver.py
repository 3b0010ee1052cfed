"""Accumulate a whole job: read it block by block, and choose a kernel for each."""

from typing import Any, NamedTuple

import numpy as np

from .._inputs.blocks import Array
from .._inputs.faults import resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, ROW, Job, Layout
from .._kernels.accumulate import accumulate_kernel
from .._kernels.combine import combine_kernel
from .._kernels.compiling import Kernel
from .._kernels.state import word_count
from .._kernels.variant import Variant
from . import feed
from .folding import add_interleaved, are_interleaved
from .units import add_block
from .variants import add_blocks, variant_for, wishes_for


def accumulate(job: Job, *, full: bool) -> Array:
    """The states of a job, shaped `(words, models, outputs)`."""
    cell_axis, wishes = wishes_for(job, full)
    outer_axis = MODEL + OUTPUT - cell_axis
    allocate = np.empty if job.shape[ROW] else np.zeros
    states = allocate((word_count(full), job.shape[outer_axis], job.shape[cell_axis]))

    finite = True
    for piece, blocks in feed.pieces(job, cell_axis, wishes.across):
        own_states = states[:, piece[outer_axis], piece[cell_axis]]
        add = add_interleaved if are_interleaved(blocks) else add_blocks
        finite &= add(own_states if piece[ROW].start else None, own_states, blocks, wishes)
    if cell_axis == MODEL:
        states = states.transpose(0, 2, 1)
    if not finite:
        resolve_non_finite(states, job.layout, job.nan_policy, job)
    return states


class Recipe(NamedTuple):
    """All that `accumulate` works out for plain arrays of one form."""

    shape: tuple[int, int, int]
    layout: Layout
    kernel: Kernel
    variant: Variant
    reorderings: feed.Reorderings
    models_last: bool
    widens_target: bool

    def run(self, arrays: Any, words: int, before: Array | None = None) -> tuple[Array, bool]:
        """What `add_block` writes and returns, with all shaped `(words, models, outputs)`."""
        (models, outputs, _), _, kernel, variant, reorderings, models_last, widens_target = self
        views = feed.reordered(arrays, reorderings)
        if widens_target:
            views[0] = views[0].astype(np.float64)
        after = np.empty((words, outputs, models) if models_last else (words, models, outputs))
        before = before.mT if models_last and before is not None else before
        if before is None or variant.abreast:
            is_finite = add_block(kernel, variant, before, after, views)
        else:
            # A panel would take its shift from its first state, and panels follow the threads.
            add_block(kernel, variant, None, after, views)
            is_finite = bool(combine_kernel(variant.full)(before, after, after))
        return after.mT if models_last else after, is_finite


def recipe_of(job: Job, full: bool) -> Recipe | None:
    cell_axis, wishes = wishes_for(job, full)
    order = (MODEL + OUTPUT - cell_axis, cell_axis, ROW)
    if are_interleaved(blocks := feed.whole(job, order)):
        return None
    variant, arrays = variant_for(blocks, wishes)
    widens_target = arrays[0] is not blocks[0].values
    kernel, how = accumulate_kernel(variant), feed.reorderings(job, order)
    return Recipe(job.shape, job.layout, kernel, variant, how, cell_axis == MODEL, widens_target)
