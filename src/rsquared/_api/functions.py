"""Score data that is all at hand."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Required, TypedDict, Unpack, overload

import numpy as np

from .._engine.driver import recipe_of
from .._engine.gaps import OMIT
from .._engine.repeats import remembered
from .._engine.vectors import add_vectors
from .._inputs.blocks import Array
from .._inputs.faults import NAN_POLICIES, SPOILING, NanPolicy, checked_nan_policy
from .._inputs.job import Arguments, Layout
from .._kernels.formulas import adjusted_r2
from .._kernels.state import SMALLEST_TRUSTED, WORD, word_count
from .inputs import planned
from .metrics import Metrics, present
from .options import checked_features, checked_flag, checked_multioutput
from .scores import Result, Scores

# Looked up here, because every 30 ns shows in a call on 100 rows.
_empty = np.empty
_UNIFORM = "uniform_average"
_R2, _LEAN, _FULL = (1, 1, 1), (word_count(full=False), 1, 1), (word_count(full=True), 1, 1)
_COUNT, _SSE, _SST = WORD["count"], WORD["squared_error"], WORD["true_squares"]


def score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    model_axis: int | None = None,
    nan_policy: NanPolicy = "raise",
    groups: Any = None,
) -> Scores:
    """Every metric of `Scores`, from one pass over the data.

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
            group is scored apart, along a new first axis.

    Raises:
        ValueError: A shape, a value or a weight is wrong.
        TypeError: An input does not hold real numbers.
    """
    omit = OMIT[checked_nan_policy(nan_policy)]
    arrays = y_true, y_pred, sample_weight
    if model_axis is None and groups is None:
        states = _empty(_FULL)
        if layout := add_vectors(None, states, arrays, True, omit):
            return Scores(states, layout)
    *_, tally = planned(Arguments(*arrays, groups, model_axis, nan_policy), True)
    return Scores(*tally())


class _Keywords(TypedDict, total=False):
    sample_weight: Any
    force_finite: bool
    nan_policy: NanPolicy


class _AdjustedKeywords(_Keywords, total=False):
    n_features: Required[Any]
    intercept: bool


@overload
def r2_score(
    y_true: Any,
    y_pred: Mapping[Any, Any],
    *,
    multioutput: Any = ...,
    model_axis: int | None = ...,
    **keywords: Unpack[_Keywords],
) -> Array: ...
@overload
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Any = ...,
    model_axis: int,
    **keywords: Unpack[_Keywords],
) -> Array: ...
@overload
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Literal["raw_values"],
    model_axis: None = ...,
    **keywords: Unpack[_Keywords],
) -> Array: ...
@overload
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Any = ...,
    model_axis: None = ...,
    **keywords: Unpack[_Keywords],
) -> float: ...
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = _UNIFORM,
    force_finite: bool = True,
    nan_policy: NanPolicy = "raise",
    model_axis: int | None = None,
) -> Result:
    """R², the coefficient of determination. It replaces `sklearn.metrics.r2_score`.

    The other arguments are those of `score`.

    Args:
        multioutput: How outputs combine: "uniform_average", "variance_weighted", a weight for
            each output, or "raw_values" to keep them apart.
        force_finite: Give a constant target 1.0 if predicted perfectly and 0.0 if not, in place
            of NaN and -inf.

    Returns:
        A float, or an array if there are many models or `multioutput` is "raw_values".
    """
    if multioutput is _UNIFORM and type(force_finite) is bool and nan_policy in NAN_POLICIES:
        # Kernels can give R² itself, forced to be finite, where there is nothing to complain of.
        omit, value, arrays = OMIT[nan_policy], _empty(_R2), (y_true, y_pred, sample_weight)
        if model_axis is None and add_vectors(None, value, arrays, False, omit):
            if force_finite or value.item() not in (0, 1):
                return value.item()
        elif (
            force_finite
            and nan_policy not in SPOILING
            and (recipe := remembered(recipe_of, arrays, model_axis, nan_policy, False))
        ):
            values, are_plain = recipe.run(arrays, words=1)
            if are_plain:
                if recipe.layout.has_models:
                    return _mean_of_outputs(values[0])
                return float(np.add.reduce(values, None)) / values.size

    force_finite = checked_flag(force_finite, "force_finite")
    shape, layout, tally = planned(
        Arguments(y_true, y_pred, sample_weight, None, model_axis, checked_nan_policy(nan_policy)),
        False,
    )
    how = checked_multioutput(multioutput, shape[1], layout)
    states = tally().states
    return _averaged(states, layout, how, lambda metrics: metrics.r2(force_finite=force_finite))


@overload
def adjusted_r2_score(
    y_true: Any,
    y_pred: Mapping[Any, Any],
    *,
    multioutput: Any = ...,
    model_axis: int | None = ...,
    **keywords: Unpack[_AdjustedKeywords],
) -> Array: ...
@overload
def adjusted_r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Any = ...,
    model_axis: int,
    **keywords: Unpack[_AdjustedKeywords],
) -> Array: ...
@overload
def adjusted_r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Literal["raw_values"],
    model_axis: None = ...,
    **keywords: Unpack[_AdjustedKeywords],
) -> Array: ...
@overload
def adjusted_r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Any = ...,
    model_axis: None = ...,
    **keywords: Unpack[_AdjustedKeywords],
) -> float: ...
def adjusted_r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    n_features: Any,
    intercept: bool = True,
    sample_weight: Any = None,
    multioutput: Any = _UNIFORM,
    force_finite: bool = True,
    nan_policy: NanPolicy = "raise",
    model_axis: int | None = None,
) -> Result:
    """Adjusted R²: 1 - (1 - R²)(n - 1)/(n - k - 1), or NaN with a warning if n ≤ k + 1.

    The other arguments and the result are those of `r2_score`.

    Args:
        n_features: k, the predictors besides the intercept: one number, one for each model, or a
            mapping from the models' names.
        intercept: If False, use the uncentred R² and n/(n - k), as R does.
    """
    force_finite = checked_flag(force_finite, "force_finite")
    intercept = checked_flag(intercept, "intercept")
    if model_axis is None and multioutput is _UNIFORM and type(n_features) is int and intercept:
        state, omit = _empty(_LEAN), OMIT[checked_nan_policy(nan_policy)]
        if add_vectors(None, state, (y_true, y_pred, sample_weight), False, omit):
            freedom, sst = state.item(_COUNT) - 1, state.item(_SST)
            if sst >= SMALLEST_TRUSTED and 0 <= n_features < freedom:
                return adjusted_r2(state.item(_SSE) / sst, freedom, freedom - n_features)

    shape, layout, tally = planned(
        Arguments(y_true, y_pred, sample_weight, None, model_axis, checked_nan_policy(nan_policy)),
        False,
    )
    features = checked_features(n_features, shape[0], layout)
    how = checked_multioutput(multioutput, shape[1], layout)
    return _averaged(
        tally().states,
        layout,
        how,
        lambda metrics: metrics.adjusted_r2(features, intercept, force_finite=force_finite),
    )


def _averaged(
    states: Array, layout: Layout, how: str | Array, read: Callable[[Metrics], Array]
) -> Result:
    """Read one metric, and combine its outputs as scikit-learn does."""
    outputs = states.shape[2]
    with Metrics(states) as metrics:
        values = read(metrics).reshape(states.shape[1:])
        if isinstance(how, np.ndarray):
            values = _weighted_mean(values, how)
        elif how == "raw_values":
            return np.atleast_1d(present(values, layout))
        elif outputs > 1 and how == "uniform_average":
            values = _mean_of_outputs(values)[:, None]
        elif outputs > 1:
            largest = metrics.sst().max(axis=1, keepdims=True)
            values = _weighted_mean(values, np.where(largest == 0, 1, metrics.sst() / largest))
        return present(values, layout._replace(has_outputs=False))


def _mean_of_outputs(values: Array) -> Array:
    outputs = values.shape[1]
    return values[:, 0] if outputs == 1 else np.add.reduce(values, 1) / outputs


def _weighted_mean(values: Array, weights: Array) -> Array:
    mean: Array = (values * weights).sum(axis=1, keepdims=True) / weights.sum(-1, keepdims=True)
    return mean
