"""Each metric's one formula, read from an array of states shaped `(words, models, outputs)`."""

import inspect
import warnings
from typing import Any, TypeVar

import numpy as np

from .._inputs.blocks import Array
from .._inputs.faults import out_of_range
from .._inputs.job import Layout
from .._kernels.state import SMALLEST_TRUSTED, WORD

Number = TypeVar("Number", float, Array)


class UndefinedMetricWarning(UserWarning):
    """A metric is NaN because its data cannot define it, most often for want of rows."""


def r2(sse: Number, sst: Number) -> Number:
    return 1 - sse / sst


def adjusted_r2(unexplained: Number, total_freedom: Number, residual_freedom: Number) -> Number:
    """From SSE / SST itself, since 1 - R² has lost digits that the adjustment would magnify."""
    return r2(unexplained * total_freedom, residual_freedom)


class Metrics:
    """Metrics shaped `(models, outputs)`. Used as a context, it gives at most one warning."""

    def __init__(self, states: Array, *, warn: bool = True) -> None:
        # A lone state is read as NumPy scalars, whose arithmetic is ten times as fast.
        self._states = states[:, 0, 0] if states.size == len(states) else states
        self._warn = warn
        self._varies = check_range(states)  # Then there are two rows, and no constant target.
        self._complaint: str | None = None
        self._quiet = np.errstate(all="ignore")  # 0/0 and x/0 are the documented NaN and -inf.

    def __enter__(self) -> "Metrics":
        self._quiet.__enter__()
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._quiet.__exit__(kind, error, traceback)
        if self._complaint and self._warn and error is None:
            warnings.warn(self._complaint, UndefinedMetricWarning, stacklevel=_user_stack_level())

    def __getitem__(self, field: str) -> Array:
        values: Array = self._states[WORD[field]]
        return values

    def _undefined(self, values: Array, where: Array, reason: str) -> Array:
        if not np.count_nonzero(where):
            return values
        self._complaint = self._complaint or f"{reason}, so the result is NaN"
        return np.where(where, np.nan, values)

    def _of_two_rows(self, values: Array) -> Array:
        if self._varies:
            return values
        return self._undefined(values, self.n() < 2, "this metric needs at least two rows")

    def _trusted(self, field: str, what: str) -> Array:
        sums = self[field]
        return self._undefined(sums, _underflowed(sums), f"{what} below the supported range")

    def _weight(self) -> Array:
        return self._undefined(self["weight"], self.n() < 1, "there are no rows")

    def _mean_error(self, field: str) -> Array:
        lost = (self["absolute_error"] < SMALLEST_TRUSTED) & (self["squared_error"] > 0)
        sums = self._undefined(self[field], lost, "the errors are below the supported range")
        return sums / self._weight()

    def n(self) -> Array:
        return self["count"]

    def sse(self) -> Array:
        return self._trusted("squared_error", "the squared errors are")

    def sst(self) -> Array:
        return self["true_squares"]

    def r2(self, sst: Array | None = None, *, force_finite: bool = False) -> Array:
        sse, sst = self["squared_error"], self.sst() if sst is None else sst
        values = r2(sse, sst)
        if force_finite and not self._varies:
            values = np.where(sst == 0, sse == 0, values)
        return self._of_two_rows(values)

    def mse(self) -> Array:
        return self.sse() / self._weight()

    def rmse(self) -> Array:
        return np.sqrt(self.sse()) / np.sqrt(self._weight())  # The MSE itself may overflow.

    def mae(self) -> Array:
        return self._mean_error("absolute_error")

    def bias(self) -> Array:
        return self._mean_error("error")

    def _raw_bias(self) -> Array:
        """For terms beside SST, where an underflow cannot matter."""
        return self["error"] / self["weight"]

    def explained_variance(self) -> Array:
        # The errors' own sum of squares has two forms. Each cancels to a fraction of its terms,
        # so take the one whose terms are smaller: the first for good models, else the second.
        spreads = self.sst() + self["pred_squares"]
        about_bias = self["squared_error"] - self["error"] * self._raw_bias()
        squares = np.where(self["squared_error"] < spreads, about_bias, spreads - 2 * self["cross"])
        return self._of_two_rows(r2(np.maximum(squares, 0), self.sst()))

    def _pred_squares(self) -> Array:
        return self._trusted("pred_squares", "the spread of y_pred is")

    def pearson_r(self) -> Array:
        spread = np.sqrt(self.sst()) * np.sqrt(self._pred_squares())
        return self._of_two_rows(_within_one(self["cross"] / spread))

    def ccc(self) -> Array:
        # The denominator of Lin's coefficient, SST + Σ w (p - p̄)² + W·bias², has no cancellation.
        halves = self.sst() / 2 + self["pred_squares"] / 2 + self["error"] * self._raw_bias() / 2
        return self._of_two_rows(_within_one(self["cross"] / halves))

    def kge(self) -> Array:
        variability = np.sqrt(self._pred_squares()) / np.sqrt(self.sst())
        shape_error = np.hypot(self.pearson_r() - 1, variability - 1)
        distance = np.hypot(shape_error, self._raw_bias() / self["true_mean"])
        # `hypot` lets an infinite term hide a NaN one.
        return np.where(np.isnan(self.pearson_r()), np.nan, 1 - distance)

    def squares_about(self, baseline: Array | float, baseline_low: Array | float = 0) -> Array:
        """Σ w (y - baseline)²."""
        mean_low = self._states[WORD["true_mean"] + 1]
        gap = (self["true_mean"] - baseline) + (mean_low - baseline_low)
        squares: Array = self.sst() + gap * self["weight"] * gap
        too_small = (squares < SMALLEST_TRUSTED) & (gap != 0) & (self.n() > 0)
        if np.count_nonzero(too_small | (squares == np.inf)):
            raise out_of_range("y_true lies at a distance from the baseline")
        return squares

    def _regression(self, features: Array, intercept: bool) -> tuple[Array, Array, Array]:
        """The total sum of squares, and the total and residual degrees of freedom."""
        total = self.n() - intercept
        needs = "n_features + 1" if intercept else "n_features"
        residual = self._undefined(
            total - features, total <= features, f"this metric needs more rows than {needs}"
        )
        return self.sst() if intercept else self.squares_about(0), total, residual

    def adjusted_r2(self, features: Array, intercept: bool, *, force_finite: bool = False) -> Array:
        sst, total, residual = self._regression(features, intercept)
        unexplained = self["squared_error"] / sst
        if force_finite:
            unexplained = np.where(sst == 0, self["squared_error"] != 0, unexplained)
        return self._of_two_rows(adjusted_r2(unexplained, total, residual))

    def f_test(self, features: Array, intercept: bool) -> tuple[Array, Array]:
        from scipy.special import fdtrc

        sst, _, residual = self._regression(features, intercept)
        features = self._undefined(features, features == 0, "the F-test needs at least one feature")
        sse = self.sse()
        statistic = self._of_two_rows((sst - sse) / sse * (residual / features))
        return statistic, fdtrc(features, residual, np.maximum(statistic, 0))


def _underflowed(squares: Array) -> Array:
    return (squares > 0) & (squares < SMALLEST_TRUSTED)


def _within_one(correlation: Array) -> Array:
    return np.minimum(np.maximum(correlation, -1), 1)


def check_range(states: Array) -> bool:
    """Refuse states that underflow has robbed of digits. Returns whether every target varies."""
    sst = states[WORD["true_squares"]]
    if (sst.item() if sst.size == 1 else sst.min()) >= SMALLEST_TRUSTED:
        return True
    if _underflowed(np.where(sst == 0, states[WORD["squared_error"]], sst)).any():
        raise out_of_range("y_true and y_pred have a spread")
    return False


def present(values: Array, layout: Layout) -> Any:
    """`(models, outputs)` values less the absent axes, as a float or an array of their own."""
    if not (layout.has_models or layout.has_outputs):
        return values.item()
    values = np.array(values, ndmin=2, copy=values.base is not None or None)
    return values if layout.has_models and layout.has_outputs else values.reshape(-1)


def _user_stack_level() -> int:
    package, frame, level = __name__.partition(".")[0], inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == package:
        frame, level = frame.f_back, level + 1
    return level
