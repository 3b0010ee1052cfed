"""Score a moving or an expanding window."""

from typing import Any

from .._engine import feed, rolling
from .._engine.repeats import remembered
from .._inputs.blocks import Array
from .._inputs.faults import NanPolicy, checked_nan_policy
from .._inputs.job import Arguments, checked_integer, prepare
from .inputs import batches_of
from .metrics import without_absent_axes
from .options import checked_flag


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
    options = rolling.Options(window, min_rows, checked_flag(force_finite, "force_finite"))
    arrays, policy = (y_true, y_pred, sample_weight), checked_nan_policy(nan_policy)
    arguments = Arguments(*arrays, None, model_axis, policy)
    if recipe := remembered(rolling.recipe_of, arrays, model_axis, policy, options):
        results, flags = recipe.run(feed.reordered(arrays, recipe.reorderings))
        if flags:
            rolling.raise_faults(flags, prepare(arguments))
        return without_absent_axes(results, recipe.layout)
    job = batches_of(arguments).whole()
    return without_absent_axes(rolling.rolling_r2(job, options), job.layout)
