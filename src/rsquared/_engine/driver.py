"""Accumulate a job: tile by tile in general, or by a plan if it is one block of plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.accumulate import Accumulate
from .._core.reading import ROW
from .._core.state import word_count
from .._core.state_arrays import merge_kernel
from .._core.tasks import Views, task_kernel
from .._core.variant import Inputs
from .._inputs.blocks import Array, Block
from .._inputs.faults import SPOILING, resolve_non_finite
from .._inputs.job import MODEL, Arguments, Job, Layout, prepare
from . import feed
from .adding import Walk, add_blocks, add_views, rows_for_one_thread, walk_for
from .folding import add_interleaved, are_interleaved

_empty = np.empty


def accumulate(job: Job, *, full: bool) -> Array:
    """The states of a job, shaped `(words, models, outputs)`."""
    walk = walk_for(job, full)
    outer_axis, cell_axis, _ = feed.axis_order(walk.cell_axis)
    allocate = np.empty if job.shape[ROW] else np.zeros
    states = allocate((word_count(full), job.shape[outer_axis], job.shape[cell_axis]))

    finite = True
    for piece, blocks in feed.pieces(job, cell_axis, walk.across):
        own_states = states[:, piece[outer_axis], piece[cell_axis]]
        add = add_interleaved if are_interleaved(blocks) else add_blocks
        finite &= add(own_states if piece[ROW].start else None, own_states, blocks, walk)
    states = states.mT if cell_axis == MODEL else states
    if not finite:
        resolve_non_finite(states, job.layout, job.nan_policy, job)
    return states


@dataclass(frozen=True, eq=False, slots=True)  # Hashed by identity, which is quick.
class StatesRequest:
    """Its plans give states and their layout, or None if the general way must take over."""

    full: bool
    nan_policy: str
    r2_alone: bool = False  # one word in place of each state, as `StateArrays` says
    takes_any_length: bool = True

    def plan(self, job: Job) -> "_StatesPlan | None":
        if self.r2_alone and self.nan_policy in SPOILING and job.shape[MODEL] > 1:
            return None  # One NaN among them would cost a second pass.
        walk = walk_for(job, self.full)
        blocks = feed.whole(job, walk.cell_axis)
        return None if are_interleaved(blocks) else _StatesPlan(self, job, walk, blocks)


class _StatesPlan:
    def __init__(self, request: StatesRequest, job: Job, walk: Walk, blocks: Inputs[Block]) -> None:
        self._request, self._layout, (self._variant, _) = request, job.layout, walk.variant(blocks)
        self._kernel = task_kernel(Accumulate(self._variant))
        self._model_axis, (outers, cells, _) = job.inputs.pred.model_axis, blocks.pred.shape
        self._shape = 1 if request.r2_alone else word_count(request.full), outers, cells
        self._is_transposed = walk.cell_axis == MODEL and outers * cells > 1
        are_vectors = all(len(each.axes) == 1 for each in job.inputs.present)
        self._reorder = None if are_vectors else feed.reorderer(job, walk.cell_axis)
        self._call, self._most_rows = (
            self._kernel.call,
            rows_for_one_thread(self._variant, outers * cells),
        )
        # A panel would take its shift from its first state, and panels follow the threads.
        self._merges_after = outers * cells > 1 and not self._variant.short_rows

    def run(self, true: Any, pred: Any, weight: Any, held: Any) -> tuple[Array, Layout] | None:
        """`held` are states to add to, with their layout, or None."""
        before, after = None, _empty(self._shape)
        if held:
            before = held[0].mT if self._is_transposed else held[0]
            if before.shape != self._shape or held[1] != self._layout:
                return None
        a, b, c = self._reorder(true, pred, weight) if self._reorder else (true, pred, weight)
        start = None if self._merges_after else before
        if len(true) < self._most_rows:
            finite = not self._call(None, a, b, c, None, None, None, start, after)
        else:
            finite = add_views(
                self._kernel, self._variant, Views(a, b, c, before=start, after=after)
            )
        if start is not before:
            finite &= bool(merge_kernel(self._request.full)(before, after, after))
        states = after.mT if self._is_transposed else after
        if not finite:
            if held or self._request.r2_alone:
                return None
            policy = self._request.nan_policy
            job = prepare(Arguments(true, pred, weight, None, self._model_axis, policy))
            resolve_non_finite(states, self._layout, policy, job)
        return states, self._layout
