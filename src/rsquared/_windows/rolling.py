"""Score a moving or an expanding window."""

from typing import Any

from .._api.dispatch import batches_of
from .._engine.plans import dispatch
from .._inputs.blocks import Array
from .._inputs.faults import NanPolicy, checked_nan_policy
from .._inputs.job import Arguments, checked_integer
from .._results.metrics import without_absent_axes
from .._results.options import checked_flag
from .driver import WindowRequest, rolling


def rolling_r2(
    y_true: Any,
    y_pred: Any,
    window: int | None,
    *,
    min_periods: int | None = None,
    sample_weight: Any = None,
    model_axis: int | None = None,
    nan_policy: NanPolicy = "raise",
    force_finite: bool = False,
) -> Array:
    """R² of the window that ends at each row, aligned as in `pandas.Series.rolling`.

    The other arguments are those of `score`. Under "propagate", a missing value spoils just the
    windows that hold it.

    Args:
        window: The rows in a window, or None for all the rows so far.
        min_periods: A window in which fewer rows count gives NaN. It defaults to `window`, and
            R² always needs two.
        force_finite: Give a constant target 1.0 if predicted perfectly and 0.0 if not, in place
            of NaN and -inf.

    Returns:
        An array shaped `(rows, models, outputs)`, less the axes that the input lacks.
    """
    window = checked_integer(window, "window", least=1)
    min_rows = checked_integer(min_periods, "min_periods", least=0)
    if min_rows is None:
        min_rows = window or 0
    if window is not None and min_rows > window:
        raise ValueError(f"min_periods must be at most the window, {window}, not {min_rows}")
    if window == 1:
        window, min_rows = 2, 3  # No row has an R², but the input is still checked.
    policy = checked_nan_policy(nan_policy)
    request = WindowRequest(window, min_rows, checked_flag(force_finite, "force_finite"), policy)
    if found := dispatch(request, y_true, y_pred, sample_weight, model_axis):
        return without_absent_axes(*found)
    job = batches_of(Arguments(y_true, y_pred, sample_weight, None, model_axis, policy)).whole()
    return without_absent_axes(rolling(request, job), job.layout)
