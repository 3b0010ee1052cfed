"""The state of a linear accumulator: each column's sums, and a factor of their cross-moments."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._api.tally import Tally, aligned, model_order, pooled, tally_of
from .._engine import feed, tasks
from .._engine.units import SHARED_FROM
from .._inputs.adapters import as_source
from .._inputs.blocks import Array, Block, as_float64, as_pairs
from .._inputs.faults import load
from .._inputs.job import MODEL, ROW, Job, Layout, Operand, prepare
from .._inputs.sources import InMemory, everything
from .._kernels.centring import Centre, CentrePlan
from .._kernels.state import WORD
from .._kernels.variant import Variant
from .factors import is_small, triangle

MOST_FEATURES = 20_000  # The factor then takes 3.2 GB.
_WINDOW_VALUES, _UNIT_ROWS = 2**20, 256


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


def moments_of(x: Any, y: Any, weight: Any, omit: bool) -> Moments:
    job = _job(x, y, weight)
    features, _, rows = job.shape
    step, total = max(_WINDOW_VALUES // (features + 1), 4 * features), None
    for start in range(0, max(rows, 1), step):
        window = job.part(ROW, slice(start, min(start + step, rows)))
        total = merged(total, _of_window(_without_gaps(window) if omit and rows else window))
    assert total is not None
    return total


def _job(x: Any, y: Any, weight: Any) -> Job:
    y = as_source(y, "y")
    if not y.shape or y.shape[1:] not in ((), (1,)):
        raise ValueError(f"y must be shaped (n,), not {y.shape}")
    axis = None
    if not isinstance(x, Mapping):
        x = as_source(x, "X")
        if x.shape[:1] != y.shape[:1] or len(x.shape) > 2 or x.shape[1:] == (0,):
            raise ValueError(f"X must be shaped ({y.shape[0]}, features), not {x.shape}")
        axis = 1 if len(x.shape) == 2 else None
    job = prepare(y, x, weight, axis, names=("y", "X", "sample_weight"))
    if job.shape[MODEL] > MOST_FEATURES:
        raise ValueError(f"X has {job.shape[MODEL]:,} features, and the limit is {MOST_FEATURES:,}")
    return job._replace(layout=Layout(True, False, job.layout.model_names, noun="feature"))


def _without_gaps(job: Job) -> Job:
    """The job with a weight of 0 for each row that has a missing value."""
    rows = job.shape[ROW]

    def by_row(operand: Operand) -> Array:
        values = load(operand.source, everything(operand.source.shape))
        return np.moveaxis(values, operand.axes.index(ROW), 0).reshape(rows, -1)

    true, pred, *weight = map(by_row, job.operands)
    has_gap = np.isnan(true[:, 0]) | np.isnan(pred).any(axis=1)
    weights = weight[0][:, 0] if weight else np.ones(rows)
    weights[has_gap & (weights > 0) & (weights < np.inf)] = 0  # Bad weights stay, to be refused.
    operand = Operand("sample_weight", InMemory(Block(weights)), (ROW,))
    return job._replace(operands=(*job.operands[:2], operand))


def _of_window(job: Job) -> Moments:
    features, _, rows = job.shape
    is_exact = is_small(rows, features + 2)
    columns = np.empty((features + 2, rows), np.longdouble if is_exact else np.float64)
    columns[0] = 1
    try:
        moments = Moments(tally_of(job, None, "raise"), columns.T)
    except ValueError as error:  # Without the advice to propagate, which a fit cannot.
        raise ValueError(
            re.sub(r"(, or|; pass nan_policy=) ?'propagate'.*", "", str(error))
        ) from None
    shifts = moments.shifts().T.copy()
    centre = _centre_exactly if is_exact else _centre
    for (cells, _, span), (true, pred, *weight) in feed.pieces(job, MODEL, across=True):
        centre([true, pred, *weight], shifts[cells], columns[1:][cells, span])
        if cells.start == 0:
            centre([true, true, *weight], shifts[-1:], columns[-1:, span])
            if weight:
                columns[0, span] = np.sqrt(as_float64(weight[0]).ravel().astype(columns.dtype))
    if rows <= features + 2:
        return moments
    return moments._replace(factor=triangle(moments.factor, overwrite=True))


def _centre(blocks: list[Block], shifts: Array, result: Array) -> None:
    encodings, arrays = feed.arguments(blocks, lane_axis=2)
    task, plan = Centre(Variant(*encodings, full=False)), CentrePlan(shifts, _UNIT_ROWS)
    tasks.run(
        task,
        -(-result.shape[1] // _UNIT_ROWS),
        plan,
        *arrays,
        result,
        shared=result.size >= SHARED_FROM,
    )


def _centre_exactly(blocks: list[Block], shifts: Array, result: Array) -> None:
    (pairs,), shifts = as_pairs(blocks[1]), shifts.astype(result.dtype)
    with np.errstate(invalid="ignore"):  # A deleted row may hold anything.
        result[:] = (pairs["high"] - shifts[:, :1]) + (pairs["low"] - shifts[:, 1:])
        for weight in blocks[2:]:
            root = np.sqrt(as_float64(weight)[0].astype(result.dtype))
            result[:] = np.where(root > 0, result * root, 0)
