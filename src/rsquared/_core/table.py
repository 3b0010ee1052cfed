"""The one table of sums and metrics. Kernels, merges, results and the stored form follow from it.

With weights w, targets y, predictions p and errors e = p - y. Each formula runs as it is on NumPy
arrays and in traced code.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from .._codegen import simd
from .._codegen.simd import Value, where

type Numbers = Any  # a float, a NumPy array or a traced `Value`
type Fields = tuple[str, ...]  # the sums of a state, in the order of `SUMS`

# From here up, all that underflow can have lost is far below one part in 1e12.
SMALLEST_TRUSTED = 1e-280


class Sum(NamedTuple):
    """A field of the state.

    "total" is Σ w·term, and "maximum" the greatest term. "mean" is that of one side, y or p, and
    "centred" is Σ w times the product of two sides' deviations from their means.
    """

    kind: Literal["total", "maximum", "mean", "centred"]
    term: Callable[[Value, Value, Value], Value] | None = None  # of y, p and e
    sides: tuple[str, ...] = ()
    of_target: bool = False  # the same for all models that have the same rows
    may_diverge: bool = False  # one row may leave it infinite or NaN, and that spoils no other


def _share(error: Value, size: Value) -> Value:
    return where(error.equals(0), 0.0, abs(error) / size)


def _squared_log_error(true: Value, pred: Value, error: Value) -> Value:
    """log(1 + p) - log(1 + y) would cancel, and so would a ratio over the greater of the two."""
    base = 1 + simd.minimum(true, pred)
    log = simd.log1p(abs(error) / base)
    return where(base > 0, log * log, math.nan)


# New sums go last: the order is that of the stored form.
SUMS = {
    "count": Sum("total", of_target=True),  # of the rows, whatever their weights
    "weight": Sum("total", of_target=True),
    "true_mean": Sum("mean", sides=("true",), of_target=True),
    "true_squares": Sum("centred", sides=("true", "true"), of_target=True),
    "squared_error": Sum("total"),  # kernels fuse its product, and guard it against underflow
    "error": Sum("total", lambda y, p, e: e),
    "absolute_error": Sum("total", lambda y, p, e: abs(e)),
    "pred_mean": Sum("mean", sides=("pred",)),
    "pred_squares": Sum("centred", sides=("pred", "pred")),
    "cross": Sum("centred", sides=("true", "pred")),
    "largest_error": Sum("maximum", lambda y, p, e: abs(e)),
    "absolute_true": Sum("total", lambda y, p, e: abs(y), of_target=True),
    "relative_error": Sum("total", lambda y, p, e: _share(e, abs(y)), may_diverge=True),
    "symmetric_error": Sum("total", lambda y, p, e: 2 * _share(e, abs(y) + abs(p))),
    "squared_log_error": Sum("total", _squared_log_error, may_diverge=True),
}
# Every state begins with the sums of R², which also show any fault in the input.
LEAN: Fields = tuple(SUMS)[:5]
# Those of stored formats 1 and 2, of `rsquared.jit` and of the C interface, for good.
STANDARD: Fields = tuple(SUMS)[:10]
WORD = {field: 2 * position for position, field in enumerate(STANDARD)}

_PRED = ("pred_mean", "pred_squares")
_ERRORS = ("error", "absolute_error")


class Metric(NamedTuple):
    sums: tuple[str, ...]  # besides the lean ones
    formula: Callable[[Formulas], Numbers]


METRICS: dict[str, Metric] = {}


def _metric(*sums: str) -> Callable[[Callable[..., Numbers]], Callable[..., Numbers]]:
    def register(formula: Callable[..., Numbers]) -> Callable[..., Numbers]:
        METRICS[formula.__name__] = Metric(sums, formula)
        return formula

    return register


def underflowed(squares: Numbers) -> Numbers:
    return (squares > 0) & (squares < SMALLEST_TRUSTED)


def adjusted_r2(unexplained: Numbers, total_freedom: Numbers, residual_freedom: Numbers) -> Numbers:
    """From SSE / SST itself, since 1 - R² has lost digits that the adjustment would magnify."""
    return 1 - unexplained * total_freedom / residual_freedom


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

    def _of_any_rows(self, values: Numbers) -> Numbers:
        return self._undefined(values, self.n() < 1, "there are no rows")

    def _trusted(self, field: str, what: str) -> Numbers:
        sums = self[field]
        return self._undefined(sums, underflowed(sums), f"{what} below the supported range")

    def _weight(self) -> Numbers:
        return self._of_any_rows(self["weight"])

    def _errors(self, field: str) -> Numbers:
        lost = (self["absolute_error"] < SMALLEST_TRUSTED) & (self["squared_error"] > 0)
        return self._undefined(self[field], lost, "the errors are below the supported range")

    def _has_diverged(self, field: str) -> Numbers:
        """Adding to infinity leaves NaN in two words. A spoiled state is NaN in all its sums."""
        return ~(self[field] < math.inf) & (self["squared_error"] < math.inf)

    def _within_one(self, correlation: Numbers) -> Numbers:
        return self._of_two_rows(self.math.minimum(self.math.maximum(correlation, -1), 1))

    def _raw_bias(self) -> Numbers:
        """For terms beside SST, where an underflow cannot matter."""
        return self["error"] / self["weight"]

    def _spreads(self) -> tuple[Numbers, Numbers]:
        pred_squares = self._trusted("pred_squares", "the spread of y_pred is")
        return self.math.sqrt(self.sst()), self.math.sqrt(pred_squares)

    def _efficiency(self, variability: Numbers) -> Numbers:
        correlation, hypot = self.pearson_r(), self.math.hypot
        shape_error = hypot(correlation - 1, variability - 1)
        distance = hypot(shape_error, self._raw_bias() / self["true_mean"])
        # `hypot` lets an infinite term hide a NaN one.
        return self.math.where(correlation <= 1, 1 - distance, math.nan)

    def lost_to_underflow(self) -> Numbers:
        """Where R² has lost its digits, or cannot tell a perfect model from another."""
        sst = self["true_squares"]
        return underflowed(self.math.where(sst > 0, sst, self["squared_error"]))

    def unexplained(self, sst: Numbers, force_finite: bool) -> Numbers:
        """SSE / SST. Forced to be finite, it is 0 or 1 for a constant target."""
        sse, where = self["squared_error"], self.math.where
        return where(sst <= 0, where(sse > 0, 1.0, sse), sse / sst) if force_finite else sse / sst

    @_metric()
    def n(self) -> Numbers:
        """The number of rows that counted: not dropped, and with a weight above zero."""
        return self["count"]

    @_metric()
    def sse(self) -> Numbers:
        """The sum of squared errors."""
        return self._trusted("squared_error", "the squared errors are")

    @_metric()
    def sst(self) -> Numbers:
        """The sum of squares of the target about its mean; exactly 0 if it is constant."""
        return self["true_squares"]

    @_metric()
    def r2(self, sst: Numbers = None, *, force_finite: bool = False) -> Numbers:
        """1 - SSE / SST. For a constant target: NaN if predicted perfectly, else -inf."""
        sst = self.sst() if sst is None else sst
        return self._of_two_rows(1 - self.unexplained(sst, force_finite))

    @_metric()
    def mse(self) -> Numbers:
        """The mean squared error."""
        return self.sse() / self._weight()

    @_metric()
    def rmse(self) -> Numbers:
        """The root of the mean squared error."""
        sqrt = self.math.sqrt
        return sqrt(self.sse()) / sqrt(self._weight())  # The MSE itself may overflow.

    @_metric("absolute_error")
    def mae(self) -> Numbers:
        """The mean absolute error."""
        return self._errors("absolute_error") / self._weight()

    @_metric(*_ERRORS)
    def bias(self) -> Numbers:
        """The mean of `y_pred - y_true`."""
        return self._errors("error") / self._weight()

    @_metric("error", *_PRED, "cross")
    def explained_variance(self) -> Numbers:
        """1 - var(y_pred - y_true) / var(y_true): R² with the bias forgiven."""
        # The errors' own sum of squares has two forms. Each cancels to a fraction of its terms,
        # so take the one whose terms are smaller: the first for good models, else the second.
        sse, spreads = self["squared_error"], self.sst() + self["pred_squares"]
        about_bias = sse - self["error"] * self._raw_bias()
        squares = self.math.where(sse < spreads, about_bias, spreads - 2 * self["cross"])
        return self._of_two_rows(1 - self.math.maximum(squares, 0) / self.sst())

    @_metric(*_PRED, "cross")
    def pearson_r(self) -> Numbers:
        """The correlation of target and predictions; NaN if either is constant."""
        true, pred = self._spreads()
        return self._within_one(self["cross"] / (true * pred))

    @_metric("error", *_PRED, "cross")
    def ccc(self) -> Numbers:
        """Lin's concordance correlation coefficient, with population variances."""
        # The denominator of Lin's coefficient, SST + Σ w (p - p̄)² + W·bias², has no cancellation.
        halves = self.sst() / 2 + self["pred_squares"] / 2 + self["error"] * self._raw_bias() / 2
        return self._within_one(self["cross"] / halves)

    @_metric("error", *_PRED, "cross")
    def kge(self) -> Numbers:
        """The Kling-Gupta efficiency in its 2009 form, with the ratio of standard deviations."""
        true, pred = self._spreads()
        return self._efficiency(pred / true)

    @_metric("error", *_PRED, "cross")
    def kge_2012(self) -> Numbers:
        """The Kling-Gupta efficiency with the ratio of coefficients of variation."""
        true, pred = self._spreads()
        return self._efficiency(pred / true * (self["true_mean"] / self["pred_mean"]))

    @_metric()
    def true_mean(self) -> Numbers:
        """The mean of the target."""
        return self._of_any_rows(self["true_mean"])

    @_metric(*_PRED)
    def pred_mean(self) -> Numbers:
        """The mean of the predictions."""
        return self._of_any_rows(self["pred_mean"])

    @_metric()
    def true_std(self) -> Numbers:
        """The population standard deviation of the target."""
        return self.math.sqrt(self.sst()) / self.math.sqrt(self._weight())

    @_metric(*_PRED)
    def pred_std(self) -> Numbers:
        """The population standard deviation of the predictions."""
        return self._spreads()[1] / self.math.sqrt(self._weight())

    @_metric(*_ERRORS)
    def pbias(self) -> Numbers:
        """100 Σ w (p - y) / Σ w y: a percentage, positive for overprediction."""
        return 100 * (self.bias() / self["true_mean"])

    @_metric("largest_error")
    def max_error(self) -> Numbers:
        """The largest absolute error."""
        return self._of_any_rows(self["largest_error"])

    @_metric("relative_error")
    def mape(self) -> Numbers:
        """The mean of |p - y| / |y|, as a fraction; infinite if a target of 0 is missed."""
        total = self.math.where(
            self._has_diverged("relative_error"), math.inf, self["relative_error"]
        )
        return total / self._weight()

    @_metric("symmetric_error")
    def smape(self) -> Numbers:
        """The mean of 2 |p - y| / (|y| + |p|), as a fraction."""
        return self["symmetric_error"] / self._weight()

    @_metric("absolute_error", "absolute_true")
    def wape(self) -> Numbers:
        """Σ w |p - y| / Σ w |y|, as a fraction."""
        errors, size = self._errors("absolute_error"), self._trusted("absolute_true", "y_true is")
        return self._of_any_rows(self.math.where(errors <= 0, 0.0, errors / size))

    @_metric("squared_log_error")
    def rmsle(self) -> Numbers:
        """The root of the mean of (log(1 + p) - log(1 + y))²; NaN with a value of -1 or less."""
        total, reason = self["squared_log_error"], "RMSLE needs all values to be above -1"
        total = self._undefined(total, self._has_diverged("squared_log_error"), reason)
        lost = (total < SMALLEST_TRUSTED) & (self["squared_error"] > 0)
        total = self._undefined(total, lost, "the squared errors are below the supported range")
        return self.math.sqrt(total) / self.math.sqrt(self._weight())

    def squares_about(self, baseline: Numbers, baseline_low: Numbers = 0) -> Numbers:
        """Σ w (y - baseline)²."""
        gap = (self["true_mean"] - baseline) + (self.low_word("true_mean") - baseline_low)
        squares = self.sst() + gap * self["weight"] * gap
        too_small = (squares < SMALLEST_TRUSTED) & (abs(gap) > 0) & (self.n() > 0)
        is_lost = too_small | (squares >= math.inf)
        return self._out_of_range(squares, is_lost, "y_true lies at a distance from the baseline")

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


class MetricSet(NamedTuple):
    """The metrics that were asked for, and the sums that they take. Any that those give is read."""

    names: tuple[str, ...]
    fields: Fields

    def offers(self, metric: str) -> bool:
        return set(METRICS[metric].sums) <= set(self.fields)


DEFAULT_METRICS, R2_METRIC = MetricSet(tuple(METRICS)[:12], STANDARD), MetricSet(("r2",), LEAN)


def checked_metrics(metrics: str | Iterable[str] | None) -> MetricSet:
    if metrics is None:
        return DEFAULT_METRICS
    names = (
        (metrics,)
        if isinstance(metrics, str) or not isinstance(metrics, Iterable)
        else tuple(metrics)
    )
    if unknown := [x for x in names or [None] if not isinstance(x, str) or x not in METRICS]:
        found = f"there is no metric {unknown[0]!r}" if names else "metrics= is empty"
        raise ValueError(f"{found}; choose from {', '.join(METRICS)}")
    return _metric_set(names)


@functools.lru_cache(maxsize=256)
def _metric_set(names: tuple[str, ...]) -> MetricSet:
    needed = {*LEAN, *(each for name in names for each in METRICS[name].sums)}
    return MetricSet(tuple(dict.fromkeys(names)), tuple(x for x in SUMS if x in needed))
