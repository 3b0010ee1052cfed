"""`compare`."""

import functools
from typing import Any

from .._api.dispatch import OneBatch, batches_of, tally_of
from .._engine.tally import Tally, pooled
from .._inputs.faults import NanPolicy, checked_nan_policy
from .._inputs.job import MODEL, Arguments, Job
from .._results.options import checked_confidence, position_of
from .comparison import Comparison
from .inference import comparison
from .stretches import joined, of_groups, of_rows, of_tally, on_same_rows


def compare(
    y_true: Any,
    y_pred: Any,
    *,
    model_axis: int | None = None,
    confidence: float = 0.95,
    against: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    nan_policy: NanPolicy = "raise",
) -> Comparison:
    """Rank models by R², and say which of them the best one really beats.

    The other arguments are those of `score`, with one output. All models must have the same rows.

    Args:
        confidence: The level of the intervals. Those of the gaps hold for all models at once.
        against: The name of a model to test all others against, in place of the best.
        groups: A label for each row. Whole groups are then the independent units. Without it,
            neighbouring rows may depend on each other, so keep the rows in their natural order.
    """
    confidence, policy = checked_confidence(confidence), checked_nan_policy(nan_policy)
    batches = batches_of(Arguments(y_true, y_pred, sample_weight, groups, model_axis, policy))
    if against is not None:
        position_of(
            against, list(batches.outline.layout.model_names or range(batches.outline.shape[MODEL]))
        )
    if groups is None:
        stretches = batches.reduce(of_rows, joined)
    elif isinstance(batches, OneBatch):
        stretches = of_groups(batches.outline)
    else:
        stretches = of_tally(
            batches.reduce(_by_group, functools.partial(pooled, nan_policy=policy))
        )
    return comparison(stretches, confidence, against)


def _by_group(job: Job) -> Tally:
    return tally_of(on_same_rows(job))
