"""The public functions on files."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias, TypedDict, Unpack

from .._api.accumulator import Accumulator
from .._compare.comparison import Comparison
from .._compare.functions import checked_confidence
from .._core.table import checked_metrics
from .._inputs.faults import NanPolicy, checked_nan_policy
from .._inputs.job import checked_integer
from .._results.scores import Scores
from .._tables.partials import Goal
from .leaderboard import Files
from .request import Request

Name: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Name | Iterable[Name]


class FileOptions(TypedDict, total=False):
    predictions: str | Iterable[str] | None
    weight: Name | None
    group_by: Name | None
    model_axis: int | None
    nan_policy: NanPolicy
    metrics: str | Iterable[str] | None
    separator: str | None
    decimal: str | None
    skip_rows: int | None
    encoding: str
    missing: str | Iterable[str] | None
    client: Any
    progress: bool


def score_files(paths: Paths, target: Name, **options: Unpack[FileOptions]) -> Scores:
    """Score the models in Parquet, Arrow, CSV or NPY files of any size, in bounded memory.

    Args:
        paths: Files, folders or glob patterns. Tables are shards, matched by column name.
        target: The target's column, or for NPY its file.
        predictions: Names or glob patterns of the models' columns. By default, all columns of
            numbers that have no other role.
        weight, group_by: Columns, or for NPY files, that give `score` its `sample_weight` and
            its `groups`.
        model_axis: The axis of an NPY file that runs over models.
        nan_policy, metrics: As in `score`.
        separator, decimal, skip_rows: Of text files. Each is found from the file if not given.
        encoding: Of text files; UTF-8 by default.
        missing: The texts that stand for a missing value, besides an empty cell.
        client: A `distributed.Client`, whose workers then read the files.
        progress: Show a progress bar, if standard error is a terminal.

    Raises:
        ValueError: A file is damaged, or lacks a column, or holds a value that is refused.
        OSError: A file cannot be found or opened.
    """
    return accumulate_files(paths, target, **options).result()


def accumulate_files(paths: Paths, target: Name, **options: Unpack[FileOptions]) -> Accumulator:
    """The sums behind `score_files`, to store or to merge with others."""
    files = opened(paths, target, **options)
    return files.outcome(files.goal).accumulator()


def compare_files(
    paths: Paths,
    target: Name,
    *,
    confidence: float = 0.95,
    against: Any = None,
    **options: Unpack[FileOptions],
) -> Comparison:
    """`compare` for files. `group_by` names the independent units."""
    confidence = checked_confidence(confidence)
    files = opened(paths, target, **options)
    return files.outcome(Goal(files.goal.nan_policy, None, True)).comparison(confidence, against)


def opened(
    paths: Paths,
    target: Name,
    *,
    predictions: str | Iterable[str] | None = None,
    weight: Name | None = None,
    group_by: Name | None = None,
    model_axis: int | None = None,
    nan_policy: NanPolicy = "raise",
    metrics: str | Iterable[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str = "utf-8",
    missing: str | Iterable[str] | None = None,
    client: Any = None,
    progress: bool = False,
) -> Files:
    request = Request(
        os.fspath(target),
        () if predictions is None else _texts(predictions, "predictions"),
        None if weight is None else os.fspath(weight),
        None if group_by is None else os.fspath(group_by),
        checked_integer(model_axis, "model_axis"),
        separator,
        decimal,
        checked_integer(skip_rows, "skip_rows", least=0),
        encoding,
        None if missing is None else _texts(missing, "missing"),
    )
    if predictions is not None and not request.predictions:
        raise ValueError("predictions= must name at least one column")
    return Files(
        paths, request, checked_nan_policy(nan_policy), checked_metrics(metrics), client, progress
    )


def _texts(given: str | Iterable[str], name: str) -> tuple[str, ...]:
    texts = (given,) if isinstance(given, str) else tuple(given)
    if not all(isinstance(each, str) for each in texts):
        raise TypeError(f"{name} must be text or a list of texts, not {given!r}")
    return texts
