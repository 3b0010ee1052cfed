"""Show scores as a short table, in a terminal or a notebook."""

import html
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from .._inputs.blocks import Array
from .._inputs.job import Layout
from .metrics import Metrics

_MAX_ROWS = 10
_MAX_LABEL = 40
_METRICS = {
    "r2": ".6f",
    "rmse": ".5g",
    "mae": ".5g",
    "bias": ".3g",
    "pearson_r": ".4f",
    "n": ",.0f",
}


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the header first
    label_column: int | None
    footer: str


def summarise(states: Array, layout: Layout) -> Table:
    _, models, outputs = states.shape
    with Metrics(states, warn=False) as metrics:
        values = {
            name: np.atleast_2d(getattr(metrics, name)()).mean(axis=1 if layout.has_models else 0)
            for name in _METRICS
        }

    title, labels, names = "Scores", [], None
    order = np.arange(len(values["r2"]))
    if layout.has_models:
        title, labels, names = (
            f"Scores of {_count(models, 'model')}",
            ["rank", "model"],
            layout.model_names,
        )
        title += f", averaged over {_count(outputs, 'output')}" if outputs > 1 else ""
        title += ", best R² first"
        order = np.argsort(-values["r2"], kind="stable")  # NaN sorts last.
    elif layout.has_outputs:
        title, labels, names = (
            f"Scores of {_count(outputs, 'output')}",
            ["output"],
            layout.output_names,
        )

    rows = [[*labels, *_METRICS]]
    for rank, position in enumerate(order[:_MAX_ROWS], start=1):
        known = {"rank": str(rank), "model": _label(position if names is None else names[position])}
        cells = [known.get(label, known["model"]) for label in labels]
        rows.append(cells + [_number(values[name][position], name) for name in _METRICS])

    hidden = order[_MAX_ROWS:]
    footer = f"and {len(hidden):,} more" if len(hidden) else ""
    if undefined := np.isnan(values["r2"][hidden]).sum():
        footer += f", {undefined:,} of them with an R² of NaN"
    return Table(title, rows, len(labels) - 1 if labels else None, footer)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _number(value: float, name: str) -> str:
    return format(value, ".3e" if name == "r2" and abs(value) >= 1e4 else _METRICS[name])


def _label(name: Any) -> str:
    """A user's label as plain text: control characters, which a terminal obeys, are escaped."""
    text = str(name)
    if len(text) > _MAX_LABEL:
        text = text[: _MAX_LABEL - 1] + "…"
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
        return cell + padding if column == table.label_column else padding + cell

    lines = ["  ".join(padded(*each) for each in enumerate(row)) for row in table.rows]
    return "\n".join(filter(None, [table.title, *lines, table.footer]))


def as_html(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        sides = (
            "left" if column == table.label_column else "right" for column in range(len(cells))
        )
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
        )

    header, *body = table.rows
    footer = f'<tfoot><tr><td colspan="{len(header)}">{table.footer}</td></tr></tfoot>'
    # The classes stop MathJax from reading a label with dollar signs as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{table.title}</caption>'
        f"<thead>{row(header, 'th')}</thead>"
        f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody>"
        f"{footer if table.footer else ''}</table>"
    )
