"""The state of a linear accumulator: each column's sums, and a factor of their cross-moments."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._api.dispatch import batches_of, tally_of
from .._cluster.collections import is_dask
from .._core.reading import ROW
from .._core.state import Wide
from .._core.table import LEAN, WORD
from .._core.variant import Inputs, Variant
from .._engine import feed
from .._engine.gaps import rows_with_gaps
from .._engine.tally import Tally, aligned, model_order, pooled
from .._inputs.adapters import as_source
from .._inputs.blocks import Array, Block, as_float64, as_pairs
from .._inputs.faults import load
from .._inputs.job import MODEL, Arguments, Job, Layout, Operand
from .._inputs.sources import InMemory, everything, is_at_hand
from . import two_words
from .factors import (
    centred_factor,
    centred_rows,
    has_blocks,
    is_small,
    on_top,
    patiently,
    triangle,
)
from .gram import by_cholesky

MOST_FEATURES = 20_000  # The factor then takes 3.2 GB.
_WINDOW_VALUES = 2**20
_UNCOPIED = 8  # Windows are this much longer if their rows are read where they lie.
_ALWAYS_IN_TWO_WORDS = 2**13  # Up to this work, that is as quick as Cholesky's way.
_CENTRED_VALUES = 2**18  # at once, for their cross-products


class Moments(NamedTuple):
    """Once made, it is never changed."""

    # Each feature as a model of the target. That gives exact means, and exact zeros for constants.
    tally: Tally
    # Any F with the cross-products FᵀF of these weighted columns: ones, then the features and the
    # target less their `shifts`. The ones carry what those lack of the exact means.
    factor: Array
    log_weights: float = 0.0  # their sum, which the likelihood needs

    @property
    def features(self) -> int:
        return int(self.tally.states.shape[1])

    @property
    def names(self) -> tuple[Any, ...] | None:
        return self.tally.layout.model_names

    def common(self, field: str) -> float:
        """A field that is the same for all features."""
        return float(self.tally.states.item(WORD[field], 0, 0))

    def shifts(self) -> Array:
        """The two words of each column's mean in the tally, shaped `(2, features + 1)`."""
        states, pred, true = self.tally.states[..., 0], WORD["pred_mean"], WORD["true_mean"]
        return np.concatenate([states[pred : pred + 2], states[true : true + 2, :1]], axis=1)

    def about_means(self) -> tuple[Array, Array]:
        """The triangular factor of the centred columns, and the two words of their means."""
        upper, means = triangle(self.factor), self.shifts()
        if upper[0, 0, 0]:
            means[1] += upper[0, 0, 1:] / upper[0, 0, 0]
        return upper[:, 1:, 1:], means

    def about(self, shifts: Array) -> Array:
        """The factor for other shifts."""
        return _moved(self.factor, Wide(*self.shifts()).plus(Wide(*-shifts)))


def _moved(factor: Array, moves: Any) -> Array:
    """With two-word multiples of the column of ones added to the others."""
    steps = np.zeros((2, 1, factor.shape[-1]))
    steps[:, 0, 1:] = moves
    if not is_small(*factor.shape[1:]):
        return np.asarray(factor[:1] + factor[0, :, :1] * steps[0])
    return two_words.plus_product(factor, factor[..., :1], steps)


def in_order_of(held: Moments, new: Moments) -> Moments:
    if not (held.names and new.names) or held.names == new.names:
        return new
    columns = [0, *(1 + x for x in model_order(held.names, new.names)), -1]
    return new._replace(tally=aligned(held.tally, new.tally), factor=new.factor[..., columns])


def merged(held: Moments | None, new: Moments | None) -> Moments | None:
    """Both factors move to the pooled means, and are stacked."""
    if held is None or new is None:
        return held or new
    tally = pooled(held.tally, new.tally, "raise")
    assert tally is not None
    if held.tally.is_empty or new.tally.is_empty:
        return held if tally is held.tally else new
    new, log_weights = in_order_of(held, new), held.log_weights + new.log_weights
    shifts = Moments(tally, held.factor).shifts()
    rows = on_top([each.about(shifts) for each in (held, new)])
    # Small batches wait until they are worth a factorisation.
    return Moments(
        tally, rows if rows.shape[1] < 2 * rows.shape[2] else triangle(rows), log_weights
    )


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
    batches = batches_of(
        Arguments(
            y, x, weight, None, 1 if is_matrix else None, nan_policy, noun="feature", names=names
        )
    )
    features, outputs, _ = batches.outline.shape
    if outputs > 1:
        raise ValueError(f"y must be shaped (n,), but has {outputs} columns")
    if features > MOST_FEATURES:
        raise ValueError(f"X has {features:,} features, and the limit is {MOST_FEATURES:,}")
    return batches.reduce(_of_job, merged)


def _of_job(job: Job) -> Moments:
    if categoricals := job.inputs.pred.source.categoricals:
        raise TypeError(
            f"{categoricals[0]} is categorical, and its categories are no quantities. Give each a "
            "column of its own (with get_dummies), or convert it to numbers"
        )
    layout = Layout(True, False, job.layout.model_names, noun="feature", units=job.layout.units)
    job, (features, _, rows) = job._replace(layout=layout, may_propagate=False), job.shape
    step, total = max(_WINDOW_VALUES // (features + 1), 4 * features), None
    omits = job.nan_policy != "raise"
    if not omits and all(is_at_hand(x.source) for x in job.inputs.present):
        step *= _UNCOPIED
    for start in range(0, max(rows, 1), step):
        window = job.part(ROW, slice(start, min(start + step, rows)))
        total = merged(total, _of_window(_without_gaps(window) if omits and rows else window))
    assert total is not None
    return total


def _without_gaps(job: Job) -> Job:
    """The job with a weight of 0 for each row that its policy drops."""
    true, *weight = (
        load(x.source, everything(x.source.shape)).ravel() for x in job.inputs.of_target
    )
    has_gap = np.isnan(true)
    if job.nan_policy != "omit_target":
        has_gap |= rows_with_gaps(job)[0]
    weights = weight[0] if weight else np.ones(len(true))
    weights[has_gap & (weights > 0) & (weights < np.inf)] = 0  # Bad weights stay, to be refused.
    operand = Operand("sample_weight", InMemory(Block(weights)), (ROW,))
    return job._replace(inputs=job.inputs._replace(weight=operand), nan_policy="raise")


def _of_window(job: Job) -> Moments:
    features, _, rows = job.shape
    job = job.in_one_block()
    moments = Moments(tally_of(job), np.empty((1, 0, features + 2)))
    if not rows:
        return moments
    blocks, shifts = feed.whole(job, MODEL), moments.shifts().T.copy()
    if blocks.weight:
        weights = as_float64(blocks.weight)
        moments = moments._replace(log_weights=float(np.log(weights[weights > 0]).sum()))

    def in_parts(function: Callable[..., Array], step: int) -> Iterator[Array]:
        for start in range(0, rows, step):
            encodings, views = feed.arguments(
                feed.rows_of(blocks, slice(start, min(start + step, rows))), ROW
            )
            yield function(Variant(*encodings, LEAN), views, shifts)

    step = max(_CENTRED_VALUES // features, 4 * features)
    attempt = functools.partial(by_cholesky, in_parts(centred_rows, step))
    is_tall, work = rows > features + 2, rows * (features + 2) ** 2
    upper = patiently(attempt, work) if is_tall and work > _ALWAYS_IN_TWO_WORDS else None
    if upper is None and is_small(rows, features + 2):
        exact = _centred_exactly(blocks, shifts)
        upper = triangle(exact) if is_tall else exact
    if upper is None:
        factors = in_parts(centred_factor, rows if has_blocks(features + 2) else step)
        upper = functools.reduce(lambda a, b: triangle(on_top([a, b])), factors)
    return moments._replace(factor=upper)


def _centred_exactly(blocks: Inputs[Block], shifts: Array) -> Array:
    """What `centre` writes, in two words."""
    rows = np.zeros((2, blocks.true.shape[ROW], 1 + len(shifts)))
    rows[0, :, 0] = 1
    for columns, block in ((slice(1, -1), blocks.pred), (slice(-1, None), blocks.true)):
        if block.values.dtype == np.float64 and block.mask is block.offsets is None:
            rows[0, :, columns] = block.values[0].T
        else:
            pairs = as_pairs(block)[0].T
            rows[0, :, columns], rows[1, :, columns] = pairs["high"], pairs["low"]
    if not blocks.weight:
        return _moved(rows, -shifts.T)
    roots = np.sqrt(as_float64(blocks.weight).ravel())
    rows, roots = rows[:, roots > 0], roots[roots > 0]  # A deleted row may hold anything.
    return two_words.plus_product(
        np.zeros_like(rows), roots[None, :, None], _moved(rows, -shifts.T)
    )
