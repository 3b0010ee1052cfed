"""Each stretch's share of each model's SSE, and of SST."""

from typing import NamedTuple

import numpy as np

from .._core.table import LEAN, WORD
from .._engine.merging import merge_states
from .._engine.splitting import LEAN_SPLIT, SplitStates
from .._inputs.blocks import Array
from .._results.metrics import Metrics
from .dependence import Spread, spread
from .influences import Contrast, Levels
from .stretches import Stretches


class Sums(NamedTuple):
    errors: Array  # shaped (stretches, models)
    sse: Array
    target_shares: Array  # of SST
    r2: Array
    unexplained: Array  # SSE / SST, or NaN for a model without a finite R²
    are_in_order: bool

    @classmethod
    def of(cls, stretches: Stretches) -> Sums:
        target, errors = stretches[:2]
        if np.count_nonzero(has_rows := target[WORD["count"]] > 0) < len(has_rows):
            target, errors = target[:, has_rows], errors[has_rows]
        whole = np.empty((len(target), 1, 1))
        merge_states(LEAN, None, whole, target[..., None])
        sse = np.where(np.isfinite(sse := errors.sum(axis=0)), sse, np.nan)
        with Metrics(SplitStates(whole, sse[None, :, None], LEAN_SPLIT)) as metrics:
            r2, sst = metrics.r2()[:, 0], metrics.sst()[0]
        about_mean = Metrics(target, checked=False).squares_about(
            *whole[WORD["true_mean"] :][:2, 0]
        )
        unexplained = np.where(np.isfinite(r2), sse / sst, np.nan)
        return cls(errors, sse, np.ravel(about_mean / sst), r2, unexplained, stretches.are_in_order)

    def contrast(self, others: Array, columns: Array | None = None) -> Contrast:
        """Of some models' SSE, or of all, against a sum with these shares."""
        sse = self.sse if columns is None else self.sse[columns]
        columns = np.arange(len(sse)) if columns is None else columns
        scale, offsets = np.ones(len(sse)), np.zeros(len(others))
        of_stretches = others, self.target_shares, offsets, offsets + np.inf
        return Contrast(self.errors, columns, sse, scale, *of_stretches)

    def shares_of(self, model: int) -> Array:
        """A perfect model has those of the target, so it has no influence."""
        return self.errors[:, model] / sse if (sse := self.sse[model]) > 0 else self.target_shares

    def spread(self, levels: Levels, typical: Array | None = None) -> Spread:
        """For the levels of all models."""
        found = spread(levels, self.are_in_order, typical)
        found.freedom[np.isnan(self.unexplained)] = np.nan
        return found
