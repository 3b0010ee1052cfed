"""Draw a comparison."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._extras import require
from .._inputs.blocks import Array
from .._inputs.job import checked_integer
from .._results import display

if TYPE_CHECKING:
    from .comparison import Comparison

_TIED, _WORSE, _BETTER = _COLOURS = "#0072b2", "#8c8c8c", "#d55e00"


def leaderboard(comparison: Comparison, top: int) -> Any:
    pyplot = require("matplotlib.pyplot", "plot")
    columns = comparison.to_dict()
    ranked = int(np.isfinite(columns["r2"]).sum())
    shown = min(ranked, checked_integer(top, "top", least=1) or ranked)
    heights = [0.25 * max(shown, 3) + 0.3, *[2.0] * (ranked > shown)]
    figure = pyplot.figure(figsize=(9, sum(heights) + 1.3), layout="constrained")
    grid = figure.add_gridspec(len(heights), 2, height_ratios=heights)
    scores = figure.add_subplot(grid[0, 0])
    gaps = figure.add_subplot(grid[0, 1], sharey=scores)

    level, other = f"{100 * comparison.confidence:g}%", "the best"
    if comparison.reference is not None:
        other = display.label(comparison.models[comparison.reference], 24)
    verdicts = (columns["worse"] + 2 * columns.get("better", 0))[:ranked]
    _intervals(
        scores, verdicts[:shown], other, *(columns[name][:shown] for name in ("r2", "low", "high"))
    )
    _intervals(
        gaps,
        verdicts[:shown],
        other,
        *(columns[name][:shown] for name in ("gap", "gap_low", "gap_high")),
    )
    names = [display.label(name) for name in columns["model"][:shown]]
    scores.set_yticks(range(shown), names, parse_math=False, usetex=False)
    scores.set(ylim=(shown - 0.4, -0.6), xlabel=f"R², with its own {level} interval")
    gaps.axvline(0, color="black", linewidth=0.8, zorder=1)
    gaps.set_xlabel(f"R² lost against {other}, with joint {level} intervals", parse_math=False)
    gaps.tick_params(labelleft=False, left=False)
    if ranked > shown:
        _overview(figure.add_subplot(grid[1, :]), columns, verdicts)

    title = comparison.summary()
    if unranked := len(comparison.models) - ranked:
        title += f"\n{display.count(unranked, 'model')} without a finite R² left out"
    figure.suptitle(title, parse_math=False)
    marks = [pyplot.Line2D([], [], marker="o", **_style(x, other)) for x in np.unique(verdicts)]
    legend = figure.legend(handles=marks, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _style(verdict: int, other: str) -> dict[str, str]:
    return (
        {"color": _TIED, "label": f"may be as good as {other}"},
        {"color": _WORSE, "markerfacecolor": "white", "label": f"worse than {other}"},
        {"color": _BETTER, "label": f"better than {other}"},
    )[verdict]


def _intervals(
    axes: Any, verdicts: Array, other: str, middle: Array, low: Array, high: Array
) -> None:
    for verdict in np.unique(verdicts):
        rows, style = np.flatnonzero(verdicts == verdict), _style(verdict, other)
        axes.hlines(rows, low[rows], high[rows], color=style["color"])
        axes.plot(middle[rows], rows, "o", markersize=5, **style)
    axes.grid(axis="x", alpha=0.3)
    axes.locator_params(axis="x", nbins=6)


def _overview(axes: Any, columns: dict[str, Any], verdicts: Array) -> None:
    ranked = len(verdicts)
    rank, r2, low, high = (columns[x][:ranked] for x in ("rank", "r2", "low", "high"))
    axes.fill_between(rank, low, high, color=_WORSE, alpha=0.25, linewidth=0, rasterized=True)
    for verdict in (1, 2, 0):
        chosen, color = verdicts == verdict, _COLOURS[verdict]
        axes.plot(rank[chosen], r2[chosen], ".", markersize=3, color=color, rasterized=True)
    axes.set(xscale="log", xlabel=f"Rank among all {ranked:,}", ylabel="R²")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    # A diverged model would flatten all the others into one line.
    floor = min(-1, 2 * np.median(r2))
    if hidden := np.count_nonzero(r2 < floor):
        ceiling = np.nanmax([*high, r2[0]])
        axes.set_ylim(floor, ceiling + 0.05 * (ceiling - floor))
        axes.text(0.01, 0.04, f"{hidden:,} below the axis", transform=axes.transAxes)
