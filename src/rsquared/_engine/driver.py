"""Accumulate any job, tile by tile."""

import numpy as np

from .._core.reading import ROW
from .._core.variant import Inputs
from .._inputs.blocks import Array, Block
from .._inputs.faults import resolve_non_finite
from .._inputs.job import MODEL, Job
from . import feed
from .adding import Walk, walk_for
from .folding import adder_for


def accumulate(job: Job) -> Array:
    """The states of a job, shaped `(words, models, outputs)`."""
    walk = walk_for(job)
    outer_axis, cell_axis, _ = feed.axis_order(walk.cell_axis)
    allocate = np.empty if job.shape[ROW] else np.zeros
    states = allocate((2 * len(walk.fields), job.shape[outer_axis], job.shape[cell_axis]))

    finite = True
    for piece, blocks in feed.pieces(job, cell_axis, walk.across):
        own_states = states[:, piece[outer_axis], piece[cell_axis]]
        finite &= add_blocks(own_states if piece[ROW].start else None, own_states, blocks, walk)
    states = states.mT if cell_axis == MODEL else states
    if not finite:
        resolve_non_finite(states, job.layout, job.nan_policy, job)
    return states


def add_blocks(before: Array | None, after: Array, blocks: Inputs[Block], walk: Walk) -> bool:
    """Write to `after` the states `before` with the rows added, and return whether it is finite.

    They are as in `StateArrays`, and may be one array.
    """
    adder = adder_for(walk, blocks)
    if adder.variant.short_rows and before is after:
        before = after.copy()  # Its vectors overlap, and would add some rows twice.
    return adder(feed.views_of(blocks).inputs, before, after)
