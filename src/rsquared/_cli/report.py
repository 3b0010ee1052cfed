"""A leaderboard as a table, as CSV or as JSON."""

import csv
import io
import json
import math
import warnings
from typing import Any

import numpy as np

from .._compare.comparison import INTERVALS, Comparison
from .._core.table import DEFAULT_METRICS
from .._results import display
from .._results.ranking import UNRANKED, leaderboard
from .._results.scores import Scores

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Columns = dict[str, Any]


def ranked(
    scores: Scores, n_features: int | None, comparison: Comparison | None, top: int | None
) -> Columns:
    """Every metric, with the models of each group and output in order of R²."""
    columns = scores.to_dict()
    columns.setdefault("r2", np.ravel(scores.r2))
    columns.setdefault("model", [0] * len(columns["r2"]))
    if n_features is not None:
        columns["adjusted_r2"] = np.ravel(scores.adjusted_r2(n_features))
    if comparison is not None:
        verdicts = ("worse",) if comparison.reference is None else ("worse", "better")
        columns |= {name: getattr(comparison, name) for name in (*INTERVALS, *verdicts)}

    shape = (-1, len(scores.models or [0]), len(scores.outputs or [0]))
    rows = np.arange(len(columns["r2"])).reshape(shape).swapaxes(1, 2)
    badness = -columns["r2"] if comparison is None else comparison.rank
    states = scores._states.reshape(len(scores._states), *shape).swapaxes(2, 3)[..., None]
    order, ranks = leaderboard(states, badness[rows])
    by_group = _natural_order(scores.groups) if scores.groups else slice(None)
    rows = np.take_along_axis(rows, order, -1)[by_group, :, :top]
    if not ranks.all():
        warnings.warn(UNRANKED, stacklevel=1)
    listed = [each or None for each in ranks[by_group, :, :top].ravel().tolist()]
    chosen = {
        name: [values[row] for row in rows.flat]
        if isinstance(values, list)
        else values[rows.ravel()]
        for name, values in columns.items()
    }
    keys = {
        name: each for name, each in chosen.items() if isinstance(each, list) and name != "model"
    }
    return keys | {"rank": listed} | chosen | {"n": np.asarray(chosen["n"], np.int64)}


def _natural_order(groups: list[Any]) -> Any:
    """A text file's labels are text, but 2 should still come before 10."""
    try:
        values = [float(each) for each in groups if isinstance(each, str)]
    except ValueError:
        return slice(None)
    return [*np.argsort(values, kind="stable"), *range(len(values), len(groups))]


def as_table(columns: Columns, scores: Scores, comparison: Comparison | None) -> str:
    title = display.count(len(scores.models or [0]), "model")
    if scores.groups is not None:
        title += f" in {display.count(len(scores.groups), 'group')}"
    title = f"{title}, best R² first" if comparison is None else comparison.summary()
    _, *wanted = display.summary_names(scores._layout.metrics)
    if comparison is not None:
        is_default = scores._layout.metrics == DEFAULT_METRICS
        wanted = [*(["rmse", "n"] if is_default else wanted), *INTERVALS]
    order = [*list(columns)[: list(columns).index("model") + 1], "r2", "adjusted_r2", *wanted]
    shown = {name: columns[name] for name in order if name in columns}
    return display.as_text(display.tabulate(title, shown, top=None, longest=None)) + "\n"


def _records(columns: Columns) -> list[dict[str, Any]]:
    def plain(value: Any) -> Any:
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        return value if value is None or isinstance(value, str | int) else str(value)

    lists = [each.tolist() if isinstance(each, np.ndarray) else each for each in columns.values()]
    return [dict(zip(columns, map(plain, row), strict=True)) for row in zip(*lists, strict=True)]


def as_json(columns: Columns) -> str:
    return "[" + ",".join(f"\n  {json.dumps(each)}" for each in _records(columns)) + "\n]\n"


def as_csv(columns: Columns) -> str:
    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip(" ").startswith(_FORMULA_STARTS)
        return "'" * is_formula + display.printable(value)

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(columns), *(map(cell, each.values()) for each in _records(columns))])
    return text.getvalue()
