"""Test each model against a reference, on the same stretches."""

import math

import numpy as np

from .._inputs.blocks import Array
from .bootstrap import DRAWS, MOST_UNITS, LeastTails
from .capping import capped_sse
from .dependence import FEWEST_UNITS, spread
from .influences import level_counts, levels_of
from .shares import Sums

# The accuracy of R² itself. A gap of this size is no evidence, however steady it is.
_ROUNDING = 1e-12
# A cap is a multiple of the reference's error in that stretch, plus one of its mean error.
# It is tried on models with at least the third multiple of the reference's SSE.
_CAPS = ((4, 0, 2), (4, 4, 1), (32, 32, 1))
_FEWEST_DRAWS_BEYOND = 10


class PairedTests:
    """Tests of each model's log(SSE) less that of the reference, corrected for their number."""

    def __init__(self, sums: Sums, reference: int, is_best: bool, level: float) -> None:
        from scipy.special import stdtr

        self._sums, self._reference = sums, reference
        self._own_shares = sums.shares_of(reference)
        is_rival = np.isfinite(sums.unexplained + sums.unexplained[reference])
        is_rival[reference] = False
        rivals = np.flatnonzero(is_rival)
        levels, self._typical = levels_of(sums.contrast(self._own_shares)), None
        if len(rivals) > 1 and sums.are_in_order and len(sums.errors) >= FEWEST_UNITS:
            # The mean is less noisy than any one.
            self._typical = np.add.reduce(levels.correlation[:, rivals], 1) / len(rivals)

        own = sums.sse[reference]
        self._log_ratio = np.where(sums.sse == own, 0, np.log(sums.sse) - np.log(own))
        error, freedom, least_level = sums.spread(levels, self._typical)
        tail = stdtr(freedom, -abs(self._log_ratio) / np.hypot(error, _ROUNDING))
        # Markov's bound, for a ratio so vast that it needs no second stretch to confirm it.
        tail = np.minimum(tail, 2 * np.exp(-abs(self._log_ratio)))
        if len(sums.errors) >= FEWEST_UNITS:
            tail = np.where(self._log_ratio > 0, np.minimum(tail, self._capped_tail()), tail)

        # Against the best, any of the ordered pairs could have been the one tested.
        tests = max(2, len(rivals) * (len(rivals) + 1 if is_best else 2))
        self.pvalue, self._tail_level = np.minimum(tests * tail, 1), level / tests
        contenders = (
            rivals[tail[rivals] > self._tail_level]
            if is_best
            else rivals[np.isfinite(tail[rivals])]
        )
        if len(rivals) > 1 and len(contenders) and level * DRAWS >= _FEWEST_DRAWS_BEYOND:
            # On the scale of tail areas, so that few degrees of freedom still weaken a test.
            least = LeastTails(self._influences(contenders, least_level), is_best)
            # The draws can lower no other.
            unsettled = np.flatnonzero(self.pvalue > 1 / (1 + DRAWS))
            drawn = (1 + least.count_within(tail[unsettled])) / (1 + DRAWS)
            self.pvalue[unsettled] = np.minimum(self.pvalue[unsettled], drawn)
            self._tail_level = max(self._tail_level, least[math.ceil(level * (1 + DRAWS)) - 2])
        self._is_significant = self.pvalue < level

    def _influences(self, contenders: Array, least_level: int) -> Array:
        """Of stretches that are joined until they are few, and independent."""
        counts = level_counts(len(self._own_shares))
        level = max(least_level, sum(each > MOST_UNITS for each in counts))
        return levels_of(self._sums.contrast(self._own_shares, contenders), level).kept

    def _capped_tail(self) -> Array:
        """Capping a model's errors only flatters it, so one wild row cannot hide the others."""
        from scipy.special import stdtr

        sums, own = self._sums, self._sums.errors[:, self._reference]
        tail, units, total = np.ones(len(sums.sse)), len(own), sums.sse[self._reference]
        for multiple, of_mean, least in _CAPS:
            columns = (sums.sse > least * total).nonzero()[0]
            if not len(columns):
                continue
            caps = multiple * own + of_mean * total / units
            sse, is_capped = capped_sse(sums.errors, caps)
            if not len(columns := columns[is_capped[columns]]):
                continue
            contrast = sums.contrast(self._own_shares, columns)
            levels = levels_of(contrast._replace(sse=sse[columns], caps=caps))
            error, freedom, _ = spread(levels, sums.are_in_order, self._typical)
            # Errors that all meet the cap do not vary, but the next stretch might have.
            widened = np.hypot(error, 1 / units)
            freedom = np.minimum(freedom * (widened / error) ** 4, units - 1)
            found = stdtr(freedom, np.log(total / sse[columns]) / widened)
            tail[columns] = np.fmin(tail[columns], found)
        return tail

    def intervals(self) -> tuple[Array, Array]:
        """For the gaps in R². One leaves out 0 exactly if its test rejects."""
        from scipy.special import stdtrit

        sums, theta = self._sums, self._sums.unexplained
        base = theta[self._reference]
        own = levels_of(sums.contrast(sums.target_shares, np.array([self._reference])), 0).kept
        contrast = sums.contrast(sums.target_shares)._replace(scale=theta, offsets=base * own[:, 0])
        error, freedom, _ = sums.spread(levels_of(contrast))
        gap, reach = theta - base, -stdtrit(freedom, self._tail_level) * error
        size, clear = abs(gap), _ROUNDING * abs(gap)
        near = np.where(
            self._is_significant, np.fmax(size - reach, clear), np.minimum(size - reach, 0)
        )
        low, high = np.where(gap < 0, (gap - reach, -near), (near, gap + reach))
        low = np.maximum(low, -base) + 0.0  # No R² is above 1, and no zero has a sign.
        is_untested = np.isnan(self.pvalue)
        return np.where(is_untested, np.nan, low), np.where(is_untested, np.nan, high)
