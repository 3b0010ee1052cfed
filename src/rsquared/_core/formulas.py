"""Each metric's one formula. The same text runs on NumPy arrays and in traced code."""

import math
from collections.abc import Mapping
from typing import Any

from .._codegen import simd
from .state import SMALLEST_TRUSTED, TracedState, Wide

Numbers = Any  # a float, a NumPy array or a traced `Value`

METRICS = (
    *("n", "sse", "sst", "r2", "mse", "rmse", "mae", "bias"),
    *("explained_variance", "pearson_r", "ccc", "kge"),
)


def r2(sse: Numbers, sst: Numbers) -> Numbers:
    return 1 - sse / sst


def adjusted_r2(unexplained: Numbers, total_freedom: Numbers, residual_freedom: Numbers) -> Numbers:
    """From SSE / SST itself, since 1 - R² has lost digits that the adjustment would magnify."""
    return r2(unexplained * total_freedom, residual_freedom)


def underflowed(squares: Numbers) -> Numbers:
    return (squares > 0) & (squares < SMALLEST_TRUSTED)


class Formulas:
    """The metrics of the fields that `[]` gives, in the arithmetic of `math`: NumPy or `simd`."""

    math: Any

    def __getitem__(self, field: str) -> Numbers:
        raise NotImplementedError

    def low_word(self, field: str) -> Numbers:
        raise NotImplementedError

    def _undefined(self, values: Numbers, where: Numbers, reason: str) -> Numbers:
        return self.math.where(where, math.nan, values)

    def _out_of_range(self, values: Numbers, where: Numbers, what: str) -> Numbers:
        return self.math.where(where, math.nan, values)

    def _of_two_rows(self, values: Numbers) -> Numbers:
        return self._undefined(values, self.n() < 2, "this metric needs at least two rows")

    def _trusted(self, field: str, what: str) -> Numbers:
        sums = self[field]
        return self._undefined(sums, underflowed(sums), f"{what} below the supported range")

    def _weight(self) -> Numbers:
        return self._undefined(self["weight"], self.n() < 1, "there are no rows")

    def _mean_error(self, field: str) -> Numbers:
        lost = (self["absolute_error"] < SMALLEST_TRUSTED) & (self["squared_error"] > 0)
        sums = self._undefined(self[field], lost, "the errors are below the supported range")
        return sums / self._weight()

    def _within_one(self, correlation: Numbers) -> Numbers:
        return self._of_two_rows(self.math.minimum(self.math.maximum(correlation, -1), 1))

    def lost_to_underflow(self) -> Numbers:
        """Where R² has lost its digits, or cannot tell a perfect model from another."""
        sst = self["true_squares"]
        return underflowed(self.math.where(sst > 0, sst, self["squared_error"]))

    def n(self) -> Numbers:
        return self["count"]

    def sse(self) -> Numbers:
        return self._trusted("squared_error", "the squared errors are")

    def sst(self) -> Numbers:
        return self["true_squares"]

    def unexplained(self, sst: Numbers, force_finite: bool) -> Numbers:
        """SSE / SST. Forced to be finite, it is 0 or 1 for a constant target."""
        sse, where = self["squared_error"], self.math.where
        return where(sst <= 0, where(sse > 0, 1.0, sse), sse / sst) if force_finite else sse / sst

    def r2(self, sst: Numbers = None, *, force_finite: bool = False) -> Numbers:
        sst = self.sst() if sst is None else sst
        return self._of_two_rows(r2(self.unexplained(sst, force_finite), 1))

    def mse(self) -> Numbers:
        return self.sse() / self._weight()

    def rmse(self) -> Numbers:
        sqrt = self.math.sqrt
        return sqrt(self.sse()) / sqrt(self._weight())  # The MSE itself may overflow.

    def mae(self) -> Numbers:
        return self._mean_error("absolute_error")

    def bias(self) -> Numbers:
        return self._mean_error("error")

    def _raw_bias(self) -> Numbers:
        """For terms beside SST, where an underflow cannot matter."""
        return self["error"] / self["weight"]

    def explained_variance(self) -> Numbers:
        # The errors' own sum of squares has two forms. Each cancels to a fraction of its terms,
        # so take the one whose terms are smaller: the first for good models, else the second.
        sse, spreads = self["squared_error"], self.sst() + self["pred_squares"]
        about_bias = sse - self["error"] * self._raw_bias()
        squares = self.math.where(sse < spreads, about_bias, spreads - 2 * self["cross"])
        return self._of_two_rows(r2(self.math.maximum(squares, 0), self.sst()))

    def _spreads(self) -> tuple[Numbers, Numbers]:
        pred_squares = self._trusted("pred_squares", "the spread of y_pred is")
        return self.math.sqrt(self.sst()), self.math.sqrt(pred_squares)

    def pearson_r(self) -> Numbers:
        true, pred = self._spreads()
        return self._within_one(self["cross"] / (true * pred))

    def ccc(self) -> Numbers:
        # The denominator of Lin's coefficient, SST + Σ w (p - p̄)² + W·bias², has no cancellation.
        halves = self.sst() / 2 + self["pred_squares"] / 2 + self["error"] * self._raw_bias() / 2
        return self._within_one(self["cross"] / halves)

    def kge(self) -> Numbers:
        (true, pred), correlation, hypot = self._spreads(), self.pearson_r(), self.math.hypot
        shape_error = hypot(correlation - 1, pred / true - 1)
        distance = hypot(shape_error, self._raw_bias() / self["true_mean"])
        # `hypot` lets an infinite term hide a NaN one.
        return self.math.where(correlation <= 1, 1 - distance, math.nan)

    def squares_about(self, baseline: Numbers, baseline_low: Numbers = 0) -> Numbers:
        """Σ w (y - baseline)²."""
        gap = (self["true_mean"] - baseline) + (self.low_word("true_mean") - baseline_low)
        squares = self.sst() + gap * self["weight"] * gap
        too_small = (squares < SMALLEST_TRUSTED) & (abs(gap) > 0) & (self.n() > 0)
        return self._out_of_range(
            squares,
            too_small | (squares >= math.inf),
            "y_true lies at a distance from the baseline",
        )

    def regression(self, features: Numbers, intercept: bool) -> tuple[Numbers, Numbers, Numbers]:
        """The total sum of squares, and the total and residual degrees of freedom."""
        total = self.n() - float(intercept)
        needs = "n_features + 1" if intercept else "n_features"
        residual = self._undefined(
            total - features, total <= features, f"this metric needs more rows than {needs}"
        )
        return self.sst() if intercept else self.squares_about(0), total, residual

    def adjusted_r2(
        self, features: Numbers, intercept: bool = True, *, force_finite: bool = False
    ) -> Numbers:
        sst, total, residual = self.regression(features, intercept)
        return self._of_two_rows(adjusted_r2(self.unexplained(sst, force_finite), total, residual))

    def f_statistic(self, features: Numbers, intercept: bool = True) -> Numbers:
        sst, _, residual = self.regression(features, intercept)
        features = self._undefined(features, features <= 0, "the F-test needs at least one feature")
        sse = self.sse()
        return self._of_two_rows((sst - sse) / sse * (residual / features))


class TracedFormulas(Formulas):
    """Compiled code cannot warn, so what Python refuses or warns of is NaN here."""

    math = simd

    def __init__(self, state: TracedState) -> None:
        self._state: Mapping[str, Wide] = state
        self.is_finite = simd.truth(True, self["count"].lanes)
        for field in ("weight", "true_squares", "squared_error"):  # They show a fault in any other.
            self.is_finite &= self[field] < math.inf
        self.is_sound = self.is_finite & ~self.lost_to_underflow()

    def __getitem__(self, field: str) -> Numbers:
        return self._state[field].high

    def low_word(self, field: str) -> Numbers:
        return self._state[field].low

    def checked(self, values: Numbers) -> simd.Value:
        return simd.where(self.is_sound, values, math.nan)

    def read(self, metric: str, *arguments: Numbers) -> simd.Value:
        values: simd.Value = getattr(self, metric)(*arguments)
        return values if metric == "n" else self.checked(values)
