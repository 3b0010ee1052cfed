"""`cross_validate_subsets`: each subset fitted on all folds but one, and scored on that."""

import itertools
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from .._engine.tally import pooled
from .._inputs.blocks import Array
from .._results.metrics import Metrics
from .accumulator import LinearAccumulator
from .design import Design, Selection, with_errors
from .moments import Moments, in_order_of, merged
from .subsets import HeldOutScores

_VALUES_AT_ONCE = 2**20


def cross_validate_subsets(folds: Iterable[LinearAccumulator], subsets: Any) -> HeldOutScores:
    """The held-out R² of each subset, pooled over all folds, with no pass over their rows.

    Args:
        folds: One accumulator for each fold, with its own rows alone.
        subsets: As in `LinearAccumulator.score_subsets`.
    """
    folds = list(folds)
    if not all(isinstance(each, LinearAccumulator) for each in folds):
        raise TypeError("folds must hold a LinearAccumulator for each fold")
    own = [each._held() for each in folds]
    if len(set(map(id, own))) < max(2, len(own)) or any(each.tally.is_empty for each in own):
        raise ValueError("folds must hold at least two accumulators, each with its own rows")
    for each in folds:
        folds[0]._check_mergeable(each, "nan_policy", "fit_intercept")
    own = [in_order_of(own[0], each) for each in own]
    # The folds before each and those after it, so that merging takes linear time.
    before = [None, *itertools.accumulate(own[:-1], merged)]
    after = [*reversed(list(itertools.accumulate(own[:0:-1], merged))), None]
    designs = [
        Design(cast(Moments, x), folds[0].fit_intercept)
        for x in map(merged, before, after, strict=True)
    ]
    selection = designs[0].selection(subsets)
    sse = np.sum([_held_out(x, y, selection) for x, y in zip(designs, own, strict=True)], axis=0)
    whole = pooled(designs[0].moments.tally, own[0].tally, "raise")
    assert whole is not None
    with Metrics(with_errors(whole, sse)) as metrics:
        return HeldOutScores(designs[0].names, selection, sse, np.array(metrics.r2(), ndmin=1))


def _held_out(design: Design, fold: Moments, selection: Selection) -> Array:
    """Each subset's SSE. With the fit's own means as shifts, the factor stands in for the rows."""
    from scipy.sparse import csr_array

    rows = fold.about(design.means * design.has_intercept)[0, :, 1:]
    shape = len(selection.starts) - 1, fold.features
    fits = csr_array((design.solve(selection).coefficients, *selection), shape)
    sse, step = np.empty(shape[0]), max(1, _VALUES_AT_ONCE // len(rows))
    for start in range(0, shape[0], step):
        some = fits[start : start + step] if shape[0] > step else fits
        errors = some @ rows[:, :-1].T - rows[:, -1]
        sse[start : start + step] = np.einsum("ij,ij->i", errors, errors)
    return sse
