"""Intervals and tests from the sums of stretches, as docs/comparing.md sets them out."""

from typing import Any

import numpy as np

from .._core.table import WORD
from .._results.metrics import warn_undefined
from .._results.options import position_of
from .comparison import Comparison
from .dependence import FEWEST_UNITS
from .influences import levels_of
from .paired import PairedTests
from .shares import Sums
from .stretches import Stretches


def comparison(stretches: Stretches, confidence: float, against: Any = None) -> Comparison:
    """`against` names the model that all are tested against, in place of the best."""
    from scipy.special import stdtrit

    models = list(stretches.names or range(stretches.errors.shape[1]))
    with np.errstate(all="ignore"):
        sums = Sums.of(stretches)
        order = np.argsort(sums.unexplained, kind="stable")  # R² itself may round to 1.
        reference = int(order[0]) if against is None else position_of(against, models)
        own = sums.spread(levels_of(sums.contrast(sums.target_shares)))
        reach = np.exp(-stdtrit(own.freedom, (1 - confidence) / 2) * own.error)
        gaps = PairedTests(sums, reference, is_best=against is None, level=1 - confidence)
        is_unjudged = np.isfinite(sums.unexplained) & np.isnan(own.freedom + gaps.pvalue)
        if is_unjudged.any() and np.isfinite(sums.unexplained[reference]):
            warn_undefined(
                f"an interval needs at least {FEWEST_UNITS} independent rows, stretches of rows or "
                "groups, and a trend or a slow swing leaves fewer"
            )
        gap_low, gap_high = gaps.intervals()
        return Comparison(
            models=models,
            confidence=confidence,
            reference=reference if against is not None else None,
            rank=np.argsort(order) + 1,
            n=np.full(len(models), stretches.target[WORD["count"]].sum()),
            r2=sums.r2,
            stderr=np.where(np.isnan(own.freedom), np.nan, sums.unexplained * own.error),
            low=1 - sums.unexplained * reach,
            high=1 - sums.unexplained / reach,
            gap=sums.unexplained - sums.unexplained[reference],
            gap_low=gap_low,
            gap_high=gap_high,
            pvalue=gaps.pvalue,
        )
