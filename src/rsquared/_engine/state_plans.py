"""Plans that give the states of plain arrays."""

import dataclasses
import math
from typing import Any

import numpy as np

from .._core.reading import ROW
from .._core.table import MetricSet
from .._core.variant import Inputs
from .._inputs.blocks import Array, Block
from .._inputs.faults import SPOILING, resolve_non_finite
from .._inputs.job import MODEL, Arguments, Job, Layout, prepare
from . import feed
from .adding import Walk, walk_for
from .compiled_metrics import mean_r2
from .folding import adder_for
from .merging import merge_states
from .splitting import LEAN_SPLIT, Split, SplitStates, split_of

_empty = np.empty
# From here, summing the target on its own saves more than a second call costs.
_SPLIT_FROM_MODELS, _SPLIT_FROM_VALUES = 8, 2**16
# A whole state costs as much as so many rows, which shows in a brief batch of many models.
_WHOLE_STATE_COST, _BRIEF_ROWS, _MANY_MODELS = 64, 512, 1024


@dataclasses.dataclass(frozen=True, eq=False, slots=True)  # Hashed by identity, which is quick.
class StatesRequest:
    """Its plans give states and their layout, or None if the general way must take over."""

    metrics: MetricSet
    nan_policy: str
    r2_alone: bool = False  # R² in place of each state, or perhaps its mean over the outputs
    is_stream: bool = False  # the states will be added to
    most_cells: float = math.inf
    takes_any_length: bool = True

    @property
    def names_models(self) -> bool:
        return not self.r2_alone

    def plan(self, job: Job) -> Any:
        job = job._replace(layout=job.layout._replace(metrics=self.metrics))
        walk, (models, outputs, rows) = walk_for(job), job.shape
        if models * outputs > self.most_cells:
            return None
        if self.r2_alone and self.nan_policy in SPOILING and models > 1:
            return None  # One NaN among them would cost a second pass.
        blocks = feed.whole(job, walk.cell_axis)
        # Kernels share a target's sums among the cells of one panel, and copy them to each state.
        is_brief = rows <= _BRIEF_ROWS and models >= _MANY_MODELS
        is_wasteful = walk.short_rows or is_brief or (outputs > 1 and not walk.shared)
        is_wasteful &= outputs > 1 or not self.r2_alone  # It then writes no state.
        values = models * outputs * (rows + _WHOLE_STATE_COST)
        if (
            is_wasteful
            and models >= _SPLIT_FROM_MODELS
            and values >= _SPLIT_FROM_VALUES
            and (split := split_of(walk.fields, walk.omit))
        ):
            return _SplitPlan(self, job, walk, blocks, split)
        return _StatesPlan(self, job, walk, blocks)


class _StatesPlan:
    def __init__(self, request: StatesRequest, job: Job, walk: Walk, blocks: Inputs[Block]) -> None:
        self._request, self._layout, self._adder = request, job.layout, adder_for(walk, blocks)
        self._model_axis, (outers, cells, _) = job.inputs.pred.model_axis, blocks.pred.shape
        self._shape = 1 if request.r2_alone else 2 * len(walk.fields), outers, cells
        self._is_transposed = walk.cell_axis == MODEL and outers * cells > 1
        are_vectors = all(len(each.axes) == 1 for each in job.inputs.present)
        self._reorder = None if are_vectors else feed.reorderer(job, walk.cell_axis)
        self._call, self._most_rows = self._adder.kernel.call, self._adder.cut_from_rows
        # A panel would take its shift from its first state, and panels follow the threads.
        self._merges_after = outers * cells > 1 and not self._adder.variant.short_rows
        self._direct_rows = self._most_rows * are_vectors
        self._held_shape = (self._shape[0], *job.shape[:ROW])

    def run(self, true: Any, pred: Any, weight: Any, held: Any) -> tuple[Any, Layout] | None:
        """`held` are states to add to, with their layout, or None."""
        before = None
        if held:
            before, layout = held
            if layout != self._layout or before.shape != self._held_shape:
                return None
            if type(before) is SplitStates:
                before = before.joined()
        if len(true) < self._direct_rows:  # What hot loops pass takes no further step.
            states = _empty(self._shape)
            if not self._call(None, true, pred, weight, None, None, None, before, states):
                return states, self._layout
        states, is_finite = self.add(true, pred, weight, before)
        if not is_finite:
            if held or self._request.r2_alone:
                return None
            self.resolve(states, true, pred, weight)
        return states, self._layout

    def add(self, true: Any, pred: Any, weight: Any, before: Array | None) -> tuple[Array, bool]:
        after = _empty(self._shape)
        before = before.mT if self._is_transposed and before is not None else before
        a, b, c = self._reorder(true, pred, weight) if self._reorder else (true, pred, weight)
        start = None if self._merges_after else before
        if len(true) < self._most_rows:
            is_finite = not self._call(None, a, b, c, None, None, None, start, after)
        else:
            is_finite = self._adder((a, b, c, None, None, None), start, after)
        if start is not before:
            is_finite &= merge_states(self._adder.variant.fields, before, after, after)
        return after.mT if self._is_transposed else after, is_finite

    def resolve(self, states: Array, *arrays: Any) -> None:
        policy = self._request.nan_policy
        job = prepare(Arguments(*Inputs(*arrays), None, self._model_axis, policy))
        resolve_non_finite(states, self._layout, policy, job)


class _SplitPlan:
    """One pass over the target, and one that takes only the models' own sums."""

    def __init__(
        self, request: StatesRequest, job: Job, walk: Walk, blocks: Inputs[Block], split: Split
    ) -> None:
        self._layout, self._request, self._split = job.layout, request, split
        self._shape = len(split.places), *job.shape[:ROW]
        # Only a merge needs the low word of SSE.
        is_sse_alone = split is LEAN_SPLIT and not request.is_stream
        self._models = _StatesPlan(
            dataclasses.replace(request, r2_alone=is_sse_alone),
            job,
            walk._replace(fields=split.of_models),
            blocks,
        )
        walk = walk_for(target := job.of_target_alone())._replace(fields=split.of_target)
        self._target = _StatesPlan(
            dataclasses.replace(request, r2_alone=False),
            target,
            walk,
            feed.whole(target, walk.cell_axis),
        )

    def run(self, true: Any, pred: Any, weight: Any, held: Any) -> tuple[Any, Layout] | None:
        before = None
        if held:
            is_alike = held[1] == self._layout and held[0].shape == self._shape
            if not (is_alike and (before := self._split.states_of(held[0]))):
                return None
        target, is_sound = self._target.add(true, true, weight, before and before.target)
        models, is_finite = self._models.add(true, pred, weight, before and before.models)
        states, is_finite = SplitStates(target, models, self._split), is_sound and is_finite
        if self._request.r2_alone:
            means = mean_r2(states) if is_finite else None
            return None if means is None else (means, self._layout)
        if is_finite and (held or not self._request.is_stream):
            return states, self._layout
        if held:
            return None
        joined = states.joined()
        if not is_finite:
            self._models.resolve(joined, true, pred, weight)
        return joined, self._layout
