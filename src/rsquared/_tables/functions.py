"""The public functions on tables."""

import os
from collections.abc import Iterable
from typing import Any, Literal, TypedDict, Unpack

from .._api.accumulator import Accumulator
from .._compare.comparison import Comparison
from .._core.table import checked_metrics
from .._inputs.faults import NanPolicy, checked_nan_policy
from .._results.options import checked_confidence
from .._results.scores import Scores
from .columns import Columns
from .engines import as_table
from .partials import Goal, Outcome
from .scoring import outcome_of

Names = str | Iterable[str] | None
Wanted = Literal["scores", "comparison", "both"]


class TableOptions(TypedDict, total=False):
    weight: Any
    group_by: Any
    model_column: str | None
    truth: Any
    on: Names
    metrics: Names
    nan_policy: NanPolicy


def score_table(
    table: Any, target: str, predictions: Names = None, **options: Unpack[TableOptions]
) -> Scores:
    """Score the models in a table. One that is lazy or distributed is read in bounded memory.

    Args:
        table: A frame of pandas, Polars, Dask or Spark; a table, dataset or reader of PyArrow;
            a DuckDB relation; or a mapping of columns.
        target: The column of observed values.
        predictions: Names or glob patterns of the models' columns. By default, all columns of
            numbers that have no other role.
        weight: The column that gives `score` its `sample_weight`.
        group_by: One or more key columns. Each group is scored apart.
        model_column: For long form, the column that names each row's model.
        truth: Another table, which holds the target, the weights and the groups.
        on: The key columns that pair rows with those of `truth`, or of other models in long form.
        metrics, nan_policy: As in `score`.

    Raises:
        ValueError: A column is absent, a value is refused, or a key repeats or has no truth.
    """
    return accumulate_table(table, target, predictions, **options).result()


def accumulate_table(
    table: Any, target: str, predictions: Names = None, **options: Unpack[TableOptions]
) -> Accumulator:
    """The sums behind `score_table`, to store or to merge with others."""
    return _outcome(table, target, predictions, "scores", **options).accumulator()


def compare_table(
    table: Any,
    target: str,
    predictions: Names = None,
    *,
    confidence: float = 0.95,
    against: Any = None,
    **options: Unpack[TableOptions],
) -> Comparison:
    """`compare` for a table. `group_by` names the independent units."""
    confidence = checked_confidence(confidence)
    return _outcome(table, target, predictions, "comparison", **options).comparison(
        confidence, against
    )


def _outcome(
    table: Any,
    target: str,
    predictions: Names,
    wanted: Wanted,
    truth: Any = None,
    **options: Any,
) -> Outcome:
    columns, goal = checked_options(wanted, target, predictions, **options)
    known = None if truth is None else as_table(truth, "truth")
    return outcome_of(as_table(table, "table"), columns, goal, known)


def checked_options(
    wanted: Wanted,
    target: Any,
    predictions: Names = None,
    *,
    weight: Any = None,
    group_by: Any = None,
    model_column: str | None = None,
    on: Names = None,
    metrics: Names = None,
    nan_policy: NanPolicy = "raise",
) -> tuple[Columns, Goal]:
    patterns = texts(predictions, "predictions")
    if predictions is not None and not patterns:
        raise ValueError("predictions= must name at least one column")
    columns = Columns(
        _text(target, "target"),
        patterns,
        None if weight is None else _text(weight, "weight"),
        texts(group_by, "group_by"),
        None if model_column is None else _text(model_column, "model_column"),
        texts(on, "on"),
    )
    chosen = None if wanted == "comparison" else checked_metrics(metrics)
    return columns, Goal(checked_nan_policy(nan_policy), chosen, wanted != "scores")


def _text(given: Any, name: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{name} must be text, not {type(given).__name__}")
    return str(os.fspath(given))


def texts(given: Any, name: str) -> tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return () if given is None else (_text(given, name),)
    return tuple(_text(each, name) for each in given)
