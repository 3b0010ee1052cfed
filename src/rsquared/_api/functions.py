"""Score data that is all at hand."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Required, TypedDict, Unpack, overload

import numpy as np

from .._core.table import (
    LEAN,
    R2_METRIC,
    SMALLEST_TRUSTED,
    WORD,
    adjusted_r2,
)
from .._engine.compiled_metrics import plain_values
from .._engine.plans import dispatch
from .._engine.state_plans import StatesRequest
from .._inputs.blocks import Array
from .._inputs.faults import NAN_POLICIES, NanPolicy
from .._inputs.grid import Over, checked_over
from .._inputs.job import Arguments, Layout
from .._results.metrics import Metrics, present
from .._results.options import checked_features, checked_flag, checked_method, checked_multioutput
from .._results.scores import Method, Result, Scores
from .dispatch import request_for, tally

# Made in advance, because every 30 ns shows in a call on 100 rows.
_ONE_STATE = {each: StatesRequest(R2_METRIC, each, most_cells=1) for each in NAN_POLICIES}
_R2_ALONE = {each: StatesRequest(R2_METRIC, each, r2_alone=True) for each in NAN_POLICIES}
Axes = int | Iterable[int] | None

_UNIFORM = "uniform_average"
_COUNT, _SSE, _SST = WORD["count"], WORD["squared_error"], WORD["true_squares"]


def score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    model_axis: int | None = None,
    nan_policy: NanPolicy = "raise",
    groups: Any = None,
    metrics: str | Iterable[str] | None = None,
    axis: Axes = None,
    dim: Any = None,
) -> Scores:
    """The metrics of `Scores`, from one pass over the data.

    Args:
        y_true: The target, shaped `(n,)` or `(n, outputs)`.
        y_pred: Predictions shaped like `y_true`. For many models, add an axis at `model_axis`,
            or pass a mapping from each model's name to its predictions.
        sample_weight: Finite weights of at least 0, shaped `(n,)` or like `y_true`. A weight of
            0 deletes its row, whatever the row holds.
        model_axis: The axis of `y_pred` that runs over models.
        nan_policy: What NaN, a null or a masked cell does. "raise" names the first one.
            "omit_target" drops the rows without a target, and gives NaN for a model that lacks
            another. "common" drops a row for all models if any lacks it. "omit" drops the pair
            and "propagate" gives NaN, for that model and output alone.
        groups: A label for each row: integers, text, dates or categories, in any order. Each
            group is scored apart, along a new first axis. A data frame gives several keys.
        metrics: The names of those to compute. Fewer take less time. By default, all but
            "max_error", "mape", "smape", "wape" and "rmsle".
        axis, dim: The axes of a `y_true` of any shape to reduce, by position or by xarray's
            names. The others are kept in each result.

    Raises:
        ValueError: A shape, a value or a weight is wrong.
        TypeError: An input does not hold real numbers.
    """
    request = request_for(metrics, nan_policy)
    over = None if axis is dim is None else checked_over(axis, dim)
    return Scores(*tally(request, y_true, y_pred, sample_weight, model_axis, groups, None, over))


_Raw = Literal["raw_values"]


class _PlainRest(TypedDict, total=False):
    sample_weight: Any
    force_finite: bool
    nan_policy: NanPolicy


class _Plain(_PlainRest, total=False):
    multioutput: Any


class _AdjustedRest(_PlainRest, total=False):
    n_features: Required[Any]
    intercept: bool
    method: Method


class _Adjusted(_AdjustedRest, _Plain): ...


@overload
def r2_score(
    y_true: Any, y_pred: Mapping[Any, Any], *, model_axis: int | None = ..., **rest: Unpack[_Plain]
) -> Array: ...
@overload
def r2_score(y_true: Any, y_pred: Any, *, model_axis: int, **rest: Unpack[_Plain]) -> Array: ...
@overload
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: _Raw,
    model_axis: None = ...,
    **rest: Unpack[_PlainRest],
) -> Array: ...
@overload
def r2_score(
    y_true: Any, y_pred: Any, *, model_axis: None = ..., **rest: Unpack[_Plain]
) -> float: ...
@overload
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    model_axis: int | None = ...,
    axis: Axes = ...,
    dim: Any = ...,
    **rest: Unpack[_Plain],
) -> Result: ...
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = _UNIFORM,
    force_finite: bool = True,
    nan_policy: NanPolicy = "raise",
    model_axis: int | None = None,
    axis: Axes = None,
    dim: Any = None,
) -> Result:
    """R², the coefficient of determination. It replaces `sklearn.metrics.r2_score`.

    The other arguments are those of `score`.

    Args:
        multioutput: How outputs combine: "uniform_average", "variance_weighted", a weight for
            each output, or "raw_values" to keep them apart.
        force_finite: Give a constant target 1.0 if predicted perfectly and 0.0 if not, in place
            of NaN and -inf.

    Returns:
        A float, or an array for many models, kept axes or "raw_values".
    """
    is_usual = multioutput is _UNIFORM and axis is dim is None
    if is_usual and type(force_finite) is bool and nan_policy in NAN_POLICIES:
        # A kernel can give R² itself, forced to be finite, where there is nothing to complain of.
        found = dispatch(_R2_ALONE[nan_policy], y_true, y_pred, sample_weight, model_axis)
        if found and (force_finite or not ((found[0] == 0) | (found[0] == 1)).any()):
            values, layout = found
            if layout.has_models:
                return _mean_of_outputs(values[0])
            return (
                values.item()
                if values.size == 1
                else float(np.add.reduce(values, None)) / values.size
            )

    return _averaged(
        Arguments(y_true, y_pred, sample_weight, None, model_axis, nan_policy),
        multioutput,
        force_finite,
        checked_over(axis, dim),
    )


@overload
def adjusted_r2_score(
    y_true: Any,
    y_pred: Mapping[Any, Any],
    *,
    model_axis: int | None = ...,
    **rest: Unpack[_Adjusted],
) -> Array: ...
@overload
def adjusted_r2_score(
    y_true: Any, y_pred: Any, *, model_axis: int, **rest: Unpack[_Adjusted]
) -> Array: ...
@overload
def adjusted_r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: _Raw,
    model_axis: None = ...,
    **rest: Unpack[_AdjustedRest],
) -> Array: ...
@overload
def adjusted_r2_score(
    y_true: Any, y_pred: Any, *, model_axis: None = ..., **rest: Unpack[_Adjusted]
) -> float: ...
@overload
def adjusted_r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    model_axis: int | None = ...,
    axis: Axes = ...,
    dim: Any = ...,
    **rest: Unpack[_Adjusted],
) -> Result: ...
def adjusted_r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    n_features: Any,
    intercept: bool = True,
    method: Method = "ezekiel",
    sample_weight: Any = None,
    multioutput: Any = _UNIFORM,
    force_finite: bool = True,
    nan_policy: NanPolicy = "raise",
    model_axis: int | None = None,
    axis: Axes = None,
    dim: Any = None,
) -> Result:
    """Adjusted R²: 1 - (1 - R²)(n - 1)/(n - k - 1), or NaN with a warning if n ≤ k + 1.

    The other arguments and the result are those of `r2_score`.

    Args:
        n_features: k, the predictors besides the intercept: one number, one for each model, or a
            mapping from the models' names.
        intercept: If False, use the uncentred R² and n/(n - k), as R does.
        method: "olkin-pratt" gives the unbiased estimate of the population's R², for normal data.
    """
    is_usual = multioutput is _UNIFORM and method == "ezekiel" and intercept is force_finite is True
    if (
        is_usual
        and type(n_features) is int
        and model_axis is axis is dim is None
        and nan_policy in NAN_POLICIES
    ):
        # Python's own floats are read ten times as fast, where they leave nothing to complain of.
        found = dispatch(_ONE_STATE[nan_policy], y_true, y_pred, sample_weight, None)
        if found:
            freedom, sst = found[0].item(_COUNT) - 1, found[0].item(_SST)
            if sst >= SMALLEST_TRUSTED and 0 <= n_features < freedom:
                return adjusted_r2(found[0].item(_SSE) / sst, freedom, freedom - n_features)
    intercept = checked_flag(intercept, "intercept")
    arguments = Arguments(y_true, y_pred, sample_weight, None, model_axis, nan_policy)
    fit = n_features, intercept, checked_method(method, intercept)
    return _averaged(arguments, multioutput, force_finite, checked_over(axis, dim), fit)


def _averaged(
    arguments: Arguments,
    multioutput: Any,
    force_finite: Any,
    over: Over | None,
    fit: tuple[Any, bool, str] | None = None,
) -> Result:
    """Read R², adjusted if there is a fit, and combine its outputs as scikit-learn does."""

    def checked(shape: tuple[int, ...], layout: Layout) -> tuple[Any, str | Array]:
        features = fit and checked_features(fit[0], shape[-2], layout)
        return features, checked_multioutput(multioutput, shape[-1], layout)

    if over and not (isinstance(multioutput, str) and multioutput in (_UNIFORM, "raw_values")):
        raise ValueError("nothing is averaged under axis= or dim=, so leave multioutput= out")
    force_finite = checked_flag(force_finite, "force_finite")
    request = request_for("r2", arguments.nan_policy)
    states, layout = tally(request, *arguments[:3], arguments.model_axis, None, checked, over)
    (features, how), outputs = checked(states.shape, layout), states.shape[2]
    if fit or (values := plain_values("r2", LEAN, states)) is None:
        with Metrics(states) as metrics:
            values = (
                metrics.adjusted(features, *fit[1:], force_finite)
                if fit
                else metrics.r2(force_finite=force_finite)
            )
        values = np.reshape(values, states.shape[1:])
    if over:
        return present(values, layout)
    if isinstance(how, str) and how == "raw_values":
        return np.atleast_1d(present(values, layout))
    if isinstance(how, np.ndarray) or outputs > 1:
        with np.errstate(all="ignore"):
            values = _combined(values, how, states)
    return present(values, layout._replace(has_outputs=False))


def _combined(values: Array, how: str | Array, states: Any) -> Array:
    if isinstance(how, np.ndarray):
        return _weighted_mean(values, how)
    if how == _UNIFORM:
        return _mean_of_outputs(values)[:, None]
    largest = (sst := Metrics(states).sst()).max(axis=1, keepdims=True)
    return _weighted_mean(values, np.where(largest == 0, 1, sst / largest))


def _mean_of_outputs(values: Array) -> Array:
    outputs = values.shape[1]
    return values[:, 0] if outputs == 1 else np.einsum("ij->i", values) / outputs


def _weighted_mean(values: Array, weights: Array) -> Array:
    mean: Array = (values * weights).sum(axis=1, keepdims=True) / weights.sum(-1, keepdims=True)
    return mean
