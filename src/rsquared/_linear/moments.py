"""The state of a linear accumulator: each column's sums, and a factor of their cross-moments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._api.inputs import batches_of
from .._api.tally import Tally, aligned, model_order, pooled, tally_of
from .._cluster.collections import is_dask
from .._engine import feed
from .._engine.gaps import rows_with_gaps
from .._inputs.adapters import as_source
from .._inputs.blocks import Array, Block, as_float64, as_pairs
from .._inputs.faults import load
from .._inputs.job import MODEL, OUTPUT, ROW, Arguments, Job, Layout, Operand
from .._inputs.sources import InMemory, everything, is_at_hand
from .._kernels.state import WORD
from .._kernels.variant import Variant
from .factors import centred_factor, has_blocks, is_small, triangle

MOST_FEATURES = 20_000  # The factor then takes 3.2 GB.
_WINDOW_VALUES = 2**20
_UNCOPIED = 8  # Windows are this much longer if only their blocks' triangles are held.


class Moments(NamedTuple):
    """Once made, it is never changed."""

    # Each feature as a model of the target. That gives exact means, and exact zeros for constants.
    tally: Tally
    # Any F with the cross-products FᵀF of these weighted columns: ones, then the features and the
    # target less their `shifts`. The ones carry what those lack of the exact means.
    factor: Array

    @property
    def features(self) -> int:
        return int(self.tally.states.shape[1])

    @property
    def names(self) -> tuple[Any, ...] | None:
        return self.tally.layout.model_names

    def common(self, field: str) -> float:
        """A field that is the same for all features."""
        return float(self.tally.states[WORD[field], 0, 0])

    def shifts(self) -> Array:
        """The two words of each column's mean in the tally, shaped `(2, features + 1)`."""
        pred, true = (self.tally.states[WORD[x] :][:2, :, 0] for x in ("pred_mean", "true_mean"))
        return np.hstack([pred, true[:, :1]])

    def about_means(self) -> tuple[Array, Array]:
        """The triangular factor of the centred columns, and the two words of their means."""
        upper, means = triangle(self.factor), self.shifts()
        if upper[0, 0]:
            means[1] += upper[0, 1:] / upper[0, 0]
        return upper[1:, 1:], means

    def about(self, shifts: Array) -> Array:
        """The factor for other shifts."""
        kind: Any = np.longdouble if is_small(*self.factor.shape) else np.float64
        factor, moves = self.factor.astype(kind), (self.shifts().astype(kind) - shifts).sum(axis=0)
        factor[:, 1:] += np.outer(factor[:, 0], moves)
        return factor


def merged(held: Moments | None, new: Moments | None) -> Moments | None:
    """Both factors move to the pooled means, and are stacked."""
    if held is None or new is None:
        return held or new
    tally = pooled(held.tally, new.tally, "raise")
    assert tally is not None
    if held.tally.is_empty or new.tally.is_empty:
        return held if tally is held.tally else new
    if held.names and new.names and held.names != new.names:
        columns = [0, *(1 + x for x in model_order(held.names, new.names)), -1]
        new = Moments(aligned(held.tally, new.tally), new.factor[:, columns])
    shifts = Moments(tally, held.factor).shifts()
    rows = np.vstack([each.about(shifts) for each in (held, new)])
    # Small batches wait until they are worth a factorisation.
    return Moments(tally, rows if len(rows) < 2 * rows.shape[1] else triangle(rows))


def moments_of(x: Any, y: Any, weight: Any, nan_policy: str) -> Moments:
    if not any(map(is_dask, (x, y, weight))):
        y, x = as_source(y, "y"), x if isinstance(x, Mapping) else as_source(x, "X")
        if not y.shape or y.shape[1:] not in ((), (1,)):
            raise ValueError(f"y must be shaped (n,), not {y.shape}")
        if not isinstance(x, Mapping) and (
            x.shape[:1] != y.shape[:1] or len(x.shape) > 2 or x.shape[1:] == (0,)
        ):
            raise ValueError(f"X must be shaped ({y.shape[0]}, features), not {x.shape}")
    is_matrix = (
        not isinstance(x, Mapping) and len(x.shape if hasattr(x, "shape") else np.shape(x)) == 2
    )
    names = "y", "X", "sample_weight"
    batches = batches_of(Arguments(y, x, weight, None, 1 if is_matrix else None, nan_policy, names))
    features, outputs, _ = batches.outline.shape
    if outputs > 1:
        raise ValueError(f"y must be shaped (n,), but has {outputs} columns")
    if features > MOST_FEATURES:
        raise ValueError(f"X has {features:,} features, and the limit is {MOST_FEATURES:,}")
    return batches.reduce(_of_job, merged)


def _of_job(job: Job) -> Moments:
    if categoricals := job.operands[1].source.categoricals:
        raise TypeError(
            f"{categoricals[0]} is categorical, and its categories are no quantities. Give each a "
            "column of its own (with get_dummies), or convert it to numbers"
        )
    layout = Layout(True, False, job.layout.model_names, noun="feature")
    job, (features, _, rows) = job._replace(layout=layout, may_propagate=False), job.shape
    step, total = max(_WINDOW_VALUES // (features + 1), 4 * features), None
    omits = job.nan_policy != "raise"
    if has_blocks(features + 2) and not omits and all(is_at_hand(x.source) for x in job.operands):
        step *= _UNCOPIED
    for start in range(0, max(rows, 1), step):
        window = job.part(ROW, slice(start, min(start + step, rows)))
        total = merged(total, _of_window(_without_gaps(window) if omits and rows else window))
    assert total is not None
    return total


def _without_gaps(job: Job) -> Job:
    """The job with a weight of 0 for each row that its policy drops."""
    true, *weight = (load(x.source, everything(x.source.shape)).ravel() for x in job.operands[::2])
    has_gap = np.isnan(true)
    if job.nan_policy != "omit_target":
        has_gap |= rows_with_gaps(job)[0]
    weights = weight[0] if weight else np.ones(len(true))
    weights[has_gap & (weights > 0) & (weights < np.inf)] = 0  # Bad weights stay, to be refused.
    operand = Operand("sample_weight", InMemory(Block(weights)), (ROW,))
    return job._replace(operands=(*job.operands[:2], operand), nan_policy="raise")


def _of_window(job: Job) -> Moments:
    features, _, rows = job.shape
    job = job.in_one_block()
    moments = Moments(tally_of(job), np.empty((0, features + 2)))
    if not rows:
        return moments
    blocks, shifts = feed.whole(job, (OUTPUT, MODEL, ROW)), moments.shifts().T.copy()
    if is_small(rows, features + 2):
        factor = _centred_exactly(blocks, shifts)
        return moments._replace(factor=factor if rows <= features + 2 else triangle(factor))
    encodings, arrays = feed.arguments(blocks, lane_axis=2)
    return moments._replace(factor=centred_factor(Variant(*encodings, full=False), arrays, shifts))


def _centred_exactly(blocks: list[Block], shifts: Array) -> Array:
    """What `centre` writes, in long doubles."""
    true, pred, *weight = blocks
    pairs, shifts = np.vstack([as_pairs(pred)[0], as_pairs(true)[0]]), shifts.astype(np.longdouble)
    columns = np.ones((1 + len(pairs), pairs.shape[1]), np.longdouble)
    with np.errstate(invalid="ignore"):  # A deleted row may hold anything.
        columns[1:] = (pairs["high"] - shifts[:, :1]) + (pairs["low"] - shifts[:, 1:])
        if weight:
            root = np.sqrt(as_float64(weight[0])[0].astype(np.longdouble))
            columns = np.where(root > 0, columns * root, 0)
    return columns.T
