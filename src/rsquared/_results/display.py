"""Show scores as a short table, in a terminal or a notebook."""

import html
import unicodedata
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.table import DEFAULT_METRICS, STANDARD, WORD, MetricSet
from .._inputs.blocks import Array
from .._inputs.job import Layout
from .metrics import Metrics
from .ranking import UNRANKED, leaderboard

MAX_ROWS = 10
_MAX_LABEL = 40
_LABELS = ("group", "model", "best model", "output", "subset", "features", "term", "source")
WITHOUT_MAE = MetricSet(tuple(x for x in DEFAULT_METRICS.names if x != "mae"), STANDARD)
_SUMMARY = ("r2", "rmse", "mae", "bias", "pearson_r", "n")
_FORMATS = {
    **dict.fromkeys(["r2", "adjusted_r2"], ".6f"),
    **dict.fromkeys(["pearson_r", "low", "high", "gap", "gap_low", "gap_high"], ".4f"),
    **dict.fromkeys(["bias", "stderr", "pvalue"], ".3g"),
    **dict.fromkeys(["n", "rank", "df"], ",.0f"),
}


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the header first
    label_columns: Container[int]
    footer: str


def tabulate(
    title: str,
    columns: Mapping[str, Any],
    top: int | None = MAX_ROWS,
    longest: int | None = _MAX_LABEL,
) -> Table:
    """The first `top` rows of some columns, of which all but the labels are numbers."""
    cells = [
        [name, *(label(x, longest) if name in _LABELS else _number(x, name) for x in values[:top])]
        for name, values in columns.items()
    ]
    shown, first = len(cells[0]) - 1, next(iter(columns.values()))
    footer = f"and {len(first) - shown:,} more" if len(first) > shown else ""
    if undefined := np.isnan(columns.get("r2", np.empty(0))[shown:]).sum():
        footer += f", {undefined:,} of them with an R² of NaN"
    label_columns = [at for at, name in enumerate(columns) if name in _LABELS]
    return Table(title, [list(row) for row in zip(*cells, strict=True)], label_columns, footer)


def summary_names(metrics: MetricSet) -> list[str]:
    """The metrics in a table: R², which orders it, those that were asked for, and n."""
    names = metrics.names
    if names in (DEFAULT_METRICS.names, WITHOUT_MAE.names):
        names = tuple(each for each in _SUMMARY if each in names)
    return ["r2", *(each for each in names if each not in ("r2", "n")), "n"]


def summarise(states: Array, layout: Layout) -> Table:
    """One row for each group, or else for each model, or else for each output."""
    *_, models, outputs = states.shape
    by_output = layout.groups is None and not layout.has_models
    with Metrics(states, layout.metrics.fields, warn=False) as metrics:
        values = {
            name: np.reshape(getattr(metrics, name)(), states.shape[1:])
            for name in summary_names(layout.metrics)
        }
        values = {name: each.mean(axis=0 if by_output else -1) for name, each in values.items()}
    if by_output and not layout.has_outputs:
        return tabulate("Scores", values)
    if by_output:
        names = {"output": layout.output_names or range(outputs)}
        return tabulate(f"Scores of {count(outputs, 'output')}", names | values)

    title = f"Scores of {count(models, 'model')}"
    averaged = f", averaged over {count(outputs, 'output')}" if outputs > 1 else ""
    order, ranks = leaderboard(states, -values["r2"])
    model_names = layout.model_names or range(models)
    labels: dict[str, Any]
    if layout.groups is None:
        labels = {
            "rank": [x or None for x in ranks],
            "model": [model_names[x] for x in order[:MAX_ROWS]],
        }
        ranked = {name: each[order] for name, each in values.items()}
        table = tabulate(f"{title}{averaged}, best R² first", labels | ranked)
    else:
        best, labels = order[:, 0], {"group": layout.groups.as_list()}
        is_ranked = ranks[:MAX_ROWS, 0] > 0
        of_best = {name: each[np.arange(len(best)), best] for name, each in values.items()}
        if layout.has_models:
            is_spoiled = (
                np.isnan(states[WORD["squared_error"], :MAX_ROWS]).any(axis=-1).all(axis=-1)
            )
            labels["best model"] = [
                model_names[x] if y else ""
                for x, y in zip(best, is_ranked & ~is_spoiled, strict=False)
            ]
        table = tabulate(f"{title} in {count(len(best), 'group')}{averaged}", labels | of_best)
        for row in np.flatnonzero(~is_ranked):
            table.rows[1 + row][2:-1] = [""] * (len(values) - 1)
    return table if ranks.all() else table._replace(footer=f"{table.footer}\n{UNRANKED}".strip())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _number(value: float | None, name: str) -> str:
    if value is None:
        return ""
    form = _FORMATS.get(name, ".5g")
    return format(value, ".3e" if form in (".6f", ".4f") and abs(value) >= 1e4 else form)


def label(name: Any, longest: int | None = _MAX_LABEL) -> str:
    text = str(name)
    return printable(text if longest is None or len(text) <= longest else text[: longest - 1] + "…")


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - MAX_ROWS:,} more" if len(names) > MAX_ROWS else ""
    return ", ".join(f"{name!r:.60}" for name in names[:MAX_ROWS]) + more or "none"


def printable(text: str) -> str:
    """A user's text as plain text: control characters, which a terminal obeys, are escaped."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(each) else 2 if unicodedata.east_asian_width(each) in "WF" else 1
        for each in text
    )


def as_text(table: Table) -> str:
    widths = [max(map(_width, column)) for column in zip(*table.rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - _width(cell))
        return cell + padding if column in table.label_columns else padding + cell

    lines = ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in table.rows]
    return "\n".join(filter(None, [table.title, *lines, table.footer]))


def as_html(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        sides = (
            "left" if column in table.label_columns else "right" for column in range(len(cells))
        )
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
        )

    header, *body = table.rows
    lines = table.footer.replace("\n", "<br>")
    footer = f'<tfoot><tr><td colspan="{len(header)}">{lines}</td></tr></tfoot>'
    # The classes stop MathJax from reading a label with dollar signs as a formula.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{html.escape(table.title)}</caption>"
        f"<thead>{row(header, 'th')}</thead>"
        f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody>"
        f"{footer if table.footer else ''}</table>"
    )
