"""`Scores`: every metric of one pass over the data."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._core.formulas import METRICS
from .._core.state import WORD
from .._engine.tally import Tally, without_groups
from .._inputs.blocks import Array
from .._inputs.faults import out_of_range
from .._inputs.group_labels import Groups
from .._inputs.job import Layout
from . import display
from .metrics import Metrics, all_vary, present
from .options import checked_baseline, checked_features, checked_flag

# A float, or a float64 array. As a union it would make every caller narrow the type first.
Result = Any


class FTest(NamedTuple):
    """The F-test of a regression against the model without its features."""

    statistic: Result
    pvalue: Result


def _refuse_underflow(states: Array, groups: Groups | None) -> None:
    if all_vary(states[WORD["true_squares"]]):
        return
    if (lost := Metrics(states, checked=False).lost_to_underflow()).any():
        place = "" if groups is None else f"in group {groups.as_list()[lost.nonzero()[0][0]]!r}, "
        raise out_of_range(f"{place}y_true and y_pred have a spread")


class Scores:
    """Metrics from `score` or `Accumulator.result`.

    Each is a float64 array shaped `(groups, models, outputs)` less the axes that the input
    lacked, or a float if it lacked all. Sums and means are weighted if the rows were.
    """

    _metrics: tuple[str, ...] = METRICS

    def __init__(self, states: Array, layout: Layout) -> None:
        _refuse_underflow(states, layout.groups)
        self._states, self._layout = states, layout

    def _read(self, name: str) -> Result:
        with Metrics(self._states) as metrics:
            return present(getattr(metrics, name)(), self._layout)

    @property
    def n(self) -> Result:
        """The number of rows that counted: not omitted, and with a weight above zero."""
        return self._read("n")

    @property
    def sse(self) -> Result:
        """The sum of squared errors."""
        return self._read("sse")

    @property
    def sst(self) -> Result:
        """The sum of squares of the target about its mean; exactly 0 if it is constant."""
        return self._read("sst")

    @property
    def r2(self) -> Result:
        """1 - SSE / SST. For a constant target: NaN if predicted perfectly, else -inf."""
        return self._read("r2")

    @property
    def mse(self) -> Result:
        """The mean squared error."""
        return self._read("mse")

    @property
    def rmse(self) -> Result:
        """The root of the mean squared error."""
        return self._read("rmse")

    @property
    def mae(self) -> Result:
        """The mean absolute error."""
        return self._read("mae")

    @property
    def bias(self) -> Result:
        """The mean of `y_pred - y_true`."""
        return self._read("bias")

    @property
    def explained_variance(self) -> Result:
        """1 - var(y_pred - y_true) / var(y_true): R² with the bias forgiven."""
        return self._read("explained_variance")

    @property
    def pearson_r(self) -> Result:
        """The correlation of target and predictions; NaN if either is constant."""
        return self._read("pearson_r")

    @property
    def ccc(self) -> Result:
        """Lin's concordance correlation coefficient, with population variances."""
        return self._read("ccc")

    @property
    def kge(self) -> Result:
        """The Kling-Gupta efficiency in its 2009 form, with the ratio of standard deviations."""
        return self._read("kge")

    def adjusted_r2(self, n_features: Any, *, intercept: bool = True) -> Result:
        """1 - (1 - R²)(n - 1)/(n - k - 1), for k predictors besides the intercept.

        `n_features` is one number, one for each model, or a mapping from the models' names.
        With `intercept=False` it uses the uncentred R² and n/(n - k).
        """
        with Metrics(self._states) as metrics:
            return present(metrics.adjusted_r2(*self._fit(n_features, intercept)), self._layout)

    def f_test(self, n_features: Any, *, intercept: bool = True) -> FTest:
        """The overall F-test, which is valid for least squares on its own training data.

        The arguments are those of `adjusted_r2`.
        """
        with Metrics(self._states) as metrics:
            both = metrics.f_test(*self._fit(n_features, intercept))
            return FTest(*(present(each, self._layout) for each in both))

    def _fit(self, n_features: Any, intercept: Any) -> tuple[Array, bool]:
        features = checked_features(n_features, self._states.shape[-2], self._layout)
        return features, checked_flag(intercept, "intercept")

    def r2_against(self, baseline: Any) -> Result:
        """1 - SSE / Σ w (y - baseline)², for one baseline or one for each output.

        A baseline of 0 gives the uncentred R², and the training mean gives Q²F1.
        """
        words = checked_baseline(baseline, self._states.shape[-1], self._layout)
        with Metrics(self._states) as metrics:
            return present(metrics.r2(metrics.squares_about(*words)), self._layout)

    @functools.cached_property
    def models(self) -> list[Any] | None:
        """The models' names, or their positions if they have none; None without a model axis."""
        names = self._layout.model_names or range(self._states.shape[-2])
        return list(names) if self._layout.has_models else None

    @functools.cached_property
    def outputs(self) -> list[Any] | None:
        """The target's column names, or their positions; None without an output axis."""
        names = self._layout.output_names or range(self._states.shape[-1])
        return list(names) if self._layout.has_outputs else None

    @functools.cached_property
    def groups(self) -> list[Any] | None:
        """The sorted labels of the groups; None without groups."""
        return None if self._layout.groups is None else self._layout.groups.as_list()

    def pooled(self) -> "Scores":
        """The scores of the rows of all groups together, which is not their average."""
        if self._layout.groups is None:
            return self
        return Scores(*without_groups(Tally(self._states, self._layout)))

    def to_dict(self) -> dict[str, Any]:
        """Columns for any data frame, with a row for each group, model and output."""
        columns: dict[str, Any] = {}
        rows = run = self._states[0].size
        for key, names in (
            ("group", self.groups),
            ("model", self.models),
            ("output", self.outputs),
        ):
            if names is not None:
                run //= max(1, len(names))
                once = [name for name in names for _ in range(run)]
                columns[key] = once * (rows // max(1, len(once)))
        with Metrics(self._states) as metrics:
            return columns | {
                name: np.ravel(getattr(metrics, name)()).copy() for name in self._metrics
            }

    def __repr__(self) -> str:
        return display.as_text(display.summarise(self._states, self._layout, self._metrics))

    def _repr_html_(self) -> str:
        return display.as_html(display.summarise(self._states, self._layout, self._metrics))
