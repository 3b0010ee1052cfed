"""Each stretch's share of each model's SSE, and of SST."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.state_arrays import merge_kernel
from .._core.table import LEAN, WORD
from .._engine.state_plans import SplitStates
from .._inputs.blocks import Array
from .._results.metrics import Metrics
from .dependence import Spread, spread
from .stretches import Stretches

VALUES_AT_ONCE = 2**17


class Sums(NamedTuple):
    errors: Array  # shaped (stretches, models)
    sse: Array
    target_shares: Array  # of SST, shaped (stretches, 1)
    r2: Array
    unexplained: Array  # SSE / SST, or NaN for a model without a finite R²
    are_in_order: bool

    @classmethod
    def of(cls, stretches: Stretches) -> "Sums":
        has_rows = stretches.target[WORD["count"]] > 0
        target = stretches.target[:, has_rows]
        errors = stretches.errors if has_rows.all() else stretches.errors[has_rows]
        whole = np.empty((len(target), 1, 1))
        merge_kernel(LEAN)(None, whole, target[..., None])
        words, sse = list(whole[:, 0]), errors.sum(axis=0)
        words[WORD["squared_error"]] = sse = np.where(np.isfinite(sse), sse, np.nan)
        with Metrics(SplitStates(words, (len(words), len(sse)))) as metrics:
            r2, sst = metrics.r2(), metrics.sst()
        about_mean = Metrics(target, checked=False).squares_about(
            *whole[WORD["true_mean"] :][:2, 0]
        )
        unexplained = np.where(np.isfinite(r2), sse / sst, np.nan)
        return cls(
            errors, sse, (about_mean / sst)[:, None], r2, unexplained, stretches.are_in_order
        )

    def shares(self, columns: Any) -> Array:
        """Of each model's SSE. A perfect model has those of the target, so it has no influence."""
        sse = self.sse[columns]
        shares = self.errors[:, columns] / sse
        return np.asarray(shares if sse.all() else np.where(sse > 0, shares, self.target_shares))

    def parts(self) -> Iterator[slice]:
        step = max(1, VALUES_AT_ONCE // max(1, len(self.errors)))
        return (slice(start, start + step) for start in range(0, len(self.sse), step))

    def spread(self, influences: Callable[[Any], Array], typical: Array | None = None) -> Spread:
        parts = [spread(influences(each), self.are_in_order, typical) for each in self.parts()]
        error, freedom = np.concatenate(parts, axis=1)
        return Spread(error, np.where(np.isfinite(self.unexplained), freedom, np.nan))
