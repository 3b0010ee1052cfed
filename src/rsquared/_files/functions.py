"""The public functions on files."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from .._api.accumulator import Accumulator
from .._compare.comparison import Comparison
from .._engine.tally import Tally
from .._inputs.job import checked_integer
from .._results.options import checked_confidence
from .._results.scores import Scores
from .._tables.batches import Reduction
from .._tables.columns import ROW_NUMBER
from .._tables.engines import as_table
from .._tables.functions import TableOptions, Wanted, checked_options, texts
from .._tables.partials import Outcome
from .._tables.scoring import outcome_of
from .errors import naming
from .paths import Format, find_files, format_of
from .request import Reading
from .table import Files

type Name = str | os.PathLike[str]
type Paths = Name | Iterable[Name]


class FileOptions(TableOptions, total=False):
    predictions: str | Iterable[str] | None
    model_per_file: bool
    shards: bool
    model_axis: int | None
    header: bool
    separator: str | None
    decimal: str | None
    skip_rows: int | None
    encoding: str
    missing: str | Iterable[str] | None
    client: Any
    progress: bool


def score_files(paths: Paths, target: Name, **options: Unpack[FileOptions]) -> Scores:
    """Score the models in Parquet, Arrow, text or NumPy files of any size, in bounded memory.

    The other arguments are those of `score_table`. For NPY, files stand in for columns.

    Args:
        paths: Files, folders or glob patterns. Tables are shards, matched by column name.
        truth: The paths of the table that holds the target, or that table itself.
        model_per_file: Each file holds other models for the same rows, and names them.
        shards: The files are different rows, even if some have the same targets.
        model_axis: The axis of a NumPy array that runs over models.
        header: If False, the columns of text files are named "1", "2" and so on.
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
    return outcome_of_files(paths, target, "scores", **options).accumulator()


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
    return outcome_of_files(paths, target, "comparison", **options).comparison(confidence, against)


def outcome_of_files(
    paths: Paths,
    target: Name,
    wanted: Wanted,
    *,
    truth: Any = None,
    model_per_file: bool = False,
    shards: bool = False,
    model_axis: int | None = None,
    header: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str = "utf-8",
    missing: str | Iterable[str] | None = None,
    client: Any = None,
    progress: bool = False,
    **options: Any,
) -> Outcome:
    columns, goal = checked_options(wanted, target, **options)
    reading = Reading(
        checked_integer(model_axis, "model_axis"),
        separator,
        decimal,
        checked_integer(skip_rows, "skip_rows", least=0),
        encoding,
        None if missing is None else texts(missing, "missing"),
        header,
    )
    if model_per_file and (shards or columns.model_column is not None):
        raise ValueError("model_per_file=True cannot go with shards=True or model_column=")
    with contextlib.ExitStack() as stack:
        own = _with_formats(paths, stack)
        files = Files(own, reading, client, progress, model_per_file, shards)
        if truth is None and set(own.values()) == {"npy"}:
            from . import npy

            pieces = npy.plan(list(own), reading, columns)
            files = files._replace(model_per_file=False)  # Each piece has all of them.
            return goal.outcome(files.over(pieces, Reduction(goal.read, goal.join)))
        if isinstance(truth, str | os.PathLike | list | tuple):
            truth = Files(_with_formats(truth, stack), reading)
            # A pattern for the predictions may well match the truth too.
            known = {each.resolve() for each in truth.paths}
            files = files._replace(
                paths={x: own[x] for x in own if x.resolve() not in known} or own
            )
        elif truth is not None:
            truth = as_table(truth, "truth")
        if model_per_file and truth is None:
            columns = columns._replace(on=columns.on or (ROW_NUMBER,))
        outcome = outcome_of(files, columns, goal, truth)
    refuse_two_spellings(outcome.tally, are_models_labels=columns.model_column is not None)
    return outcome


def _with_formats(paths: Any, stack: contextlib.ExitStack) -> dict[Path, Format]:
    formats = {}
    for given in find_files(paths):
        with naming(given):
            path = _seekable(given, stack)
            formats[path] = format_of(path)
    return formats


def _seekable(path: Path, stack: contextlib.ExitStack) -> Path:
    """A pipe can be read only once, so it is copied to a temporary file."""
    if str(path) != "-" and path.is_file():
        return path
    copy = Path(
        stack.enter_context(tempfile.TemporaryDirectory()),
        "stdin" if str(path) == "-" else path.name,
    )
    with copy.open("wb") as file:
        shutil.copyfileobj(
            sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb")), file
        )
    return copy


def refuse_two_spellings(tally: Tally | None, *, are_models_labels: bool = False) -> None:
    """A gap in a column of integers makes many programs write 1.0 where others write 1."""
    if tally is None:
        return
    groups, models = tally.layout.groups, tally.layout.model_names
    keys = [x for x in ((groups.levels or [groups.labels]) if groups else ()) if x.dtype == object]
    for noun, labels in [*(("groups", x) for x in keys), *[("models", models)] * are_models_labels]:
        known = {x for x in (() if labels is None else labels) if isinstance(x, str)}
        for label in sorted(x for x in known if x.endswith("0") and "." in x):
            if (whole := re.fullmatch(r"(-?\d+)\.0+", label)) and whole[1] in known:
                raise ValueError(
                    f"the {noun} {whole[1]!r} and {label!r} may be one; spell it one way"
                )
