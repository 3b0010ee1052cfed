"""Test each model against a reference, on the same stretches."""

import itertools
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .dependence import FEWEST_UNITS, influence, level_for, levels, pooled_correlations, spread
from .shares import VALUES_AT_ONCE, Sums

# The accuracy of R² itself. A gap of this size is no evidence, however steady it is.
_ROUNDING = 1e-12
# A cap is a multiple of the reference's error in that stretch, plus one of its mean error.
# It is tried on models with at least the third multiple of the reference's SSE.
_CAPS = ((4, 0, 2), (4, 4, 1), (32, 32, 1))
_DRAWS, _FEWEST_DRAWS_BEYOND, _SEED = 1000, 10, 0
_TYPICAL_OF = 128  # models


class PairedTests:
    """Tests of each model's log(SSE) less that of the reference, corrected for their number."""

    def __init__(self, sums: Sums, reference: int, is_best: bool, level: float) -> None:
        from scipy.special import ndtr, stdtr

        self._sums, self._reference, self._is_best = sums, reference, is_best
        self._own_shares = sums.shares([reference])
        is_rival = np.isfinite(sums.unexplained + sums.unexplained[reference])
        is_rival[reference] = False
        rivals = np.flatnonzero(is_rival)
        sample = rivals[:: max(1, len(rivals) // _TYPICAL_OF)]
        self._typical = None
        if len(sample) > 1 and len(sums.errors) >= FEWEST_UNITS:
            self._typical = pooled_correlations(levels(self._influences(sample), sums.are_in_order))

        own = sums.sse[reference]
        self._log_ratio = np.where(sums.sse == own, 0, np.log(sums.sse) - np.log(own))
        error, freedom = sums.spread(self._influences, self._typical)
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
        if len(rivals) > 1 and len(contenders) and level * _DRAWS >= _FEWEST_DRAWS_BEYOND:
            # On the scale of tail areas, so that few degrees of freedom still weaken a test.
            least = np.sort(ndtr(-self._largest_in_draws(contenders)))
            drawn = (1 + np.searchsorted(least, tail, "right")) / (1 + _DRAWS)
            self.pvalue = np.minimum(self.pvalue, drawn)
            self._tail_level = max(self._tail_level, least[int(np.ceil(level * (1 + _DRAWS))) - 2])
        self._is_significant = self.pvalue < level

    def _influences(self, columns: Any) -> Array:
        return influence(self._sums.shares(columns), self._own_shares)

    def _capped_tail(self) -> Array:
        """Capping a model's errors only flatters it, so one wild row cannot hide the others."""
        from scipy.special import stdtr

        sums, own = self._sums, self._sums.errors[:, [self._reference]]
        tail, units = np.ones(len(sums.sse)), len(own)
        for part, (multiple, of_mean, least) in itertools.product(sums.parts(), _CAPS):
            limit = multiple * own + of_mean * own.mean()
            columns = part.start + np.flatnonzero(sums.sse[part] > least * own.sum())
            if not (columns := columns[(sums.errors[:, columns] > limit).any(axis=0)]).size:
                continue
            capped = np.minimum(sums.errors[:, columns], limit)
            sse = capped.sum(axis=0)
            influences = influence(capped / sse, self._own_shares)
            error, freedom = spread(influences, sums.are_in_order, self._typical)
            # Errors that all meet the cap do not vary, but the next stretch might have.
            widened = np.hypot(error, 1 / units)
            freedom = np.minimum(freedom * (widened / error) ** 4, units - 1)
            tail[columns] = np.fmin(
                tail[columns], stdtr(freedom, np.log(own.sum() / sse) / widened)
            )
        return tail

    def _largest_in_draws(self, contenders: Array) -> Array:
        """The largest statistic in each draw of a multiplier bootstrap, were all equally good."""
        sums, level = self._sums, 0
        if self._typical is not None:
            counts = np.array([len(each) for each in levels(sums.target_shares, sums.are_in_order)])
            level = int(level_for(self._typical, counts))
        step = max(1, 8 * VALUES_AT_ONCE // _DRAWS)
        parts = [
            levels(self._influences(contenders[start : start + step]), sums.are_in_order)[
                level
            ].astype(np.float32)
            for start in range(0, len(contenders), step)
        ]
        parts.append(np.zeros_like(parts[0][:, :1]))  # the reference
        draws = np.random.default_rng(_SEED).standard_normal((_DRAWS, len(parts[0])), np.float32)
        winners, lowest = np.zeros_like(draws), np.zeros(_DRAWS, np.float32)
        for part in parts if self._is_best else ():
            best = (moves := draws @ part).argmin(axis=1)
            is_lower = (least := moves[np.arange(_DRAWS), best]) < lowest
            winners[is_lower], lowest[is_lower] = part.T[best[is_lower]], least[is_lower]

        largest, squares = np.zeros(_DRAWS), np.einsum("ij,ij->i", winners, winners)[:, None]
        for part in parts:
            moves, variances = draws @ part, (-2 * winners) @ part
            moves -= lowest[:, None]
            moves *= moves
            # The floor is float32's rounding, above which a copy of the winner has no lead.
            variances += np.einsum("ij,ij->j", part, part) * np.float32(1 + 1e-5)
            variances += squares * np.float32(1 + 1e-5) + np.float32(1e-30)
            moves /= variances
            largest = np.maximum(largest, moves.max(axis=1))
        return np.sqrt(largest)

    def intervals(self) -> tuple[Array, Array]:
        """For the gaps in R². One leaves out 0 exactly if its test rejects."""
        from scipy.special import stdtrit

        sums, theta = self._sums, self._sums.unexplained
        base = theta[self._reference]
        of_base = base * influence(self._own_shares, sums.target_shares)
        error, freedom = sums.spread(
            lambda x: theta[x] * influence(sums.shares(x), sums.target_shares) - of_base
        )
        gap, reach = theta - base, -stdtrit(freedom, self._tail_level) * error
        size, clear = abs(gap), _ROUNDING * abs(gap)
        near = np.where(
            self._is_significant, np.fmax(size - reach, clear), np.minimum(size - reach, 0)
        )
        low, high = np.where(gap < 0, (gap - reach, -near), (near, gap + reach))
        low = np.maximum(low, -base) + 0.0  # No R² is above 1, and no zero has a sign.
        return np.where(np.isnan(self.pvalue), np.nan, low), np.where(
            np.isnan(self.pvalue), np.nan, high
        )
