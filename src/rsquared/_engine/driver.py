"""Accumulate a whole job: read it block by block, and choose a kernel for each."""

import numpy as np

from .._inputs.blocks import Array
from .._inputs.faults import resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, ROW, Job
from .._kernels.state import word_count
from . import feed
from .folding import add_interleaved, are_interleaved
from .variants import add_blocks, wishes_for


def accumulate(job: Job, *, full: bool, nan_policy: str) -> Array:
    """The states of a job, shaped `(words, models, outputs)`."""
    cell_axis, wishes = wishes_for(job, full, nan_policy == "omit")
    outer_axis = MODEL + OUTPUT - cell_axis
    allocate = np.empty if job.shape[ROW] else np.zeros
    states = allocate((word_count(full), job.shape[outer_axis], job.shape[cell_axis]))

    finite = True
    for piece, blocks in feed.pieces(job, cell_axis, wishes.across):
        own_states = states[:, piece[outer_axis], piece[cell_axis]]
        add = add_interleaved if are_interleaved(blocks) else add_blocks
        finite &= add(own_states, blocks, wishes, fresh=piece[ROW].start == 0)
    if cell_axis == MODEL:
        states = states.transpose(0, 2, 1)
    if not finite:
        resolve_non_finite(states, job.layout, nan_policy, job)
    return states
