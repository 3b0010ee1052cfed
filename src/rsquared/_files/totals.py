"""Refuse a row that is the sum or the mean of others, and so no data."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._inputs.blocks import Array

_COLUMNS, _FOOTER_ROWS, _FEWEST_SUMMED, _FIRST_ROWS = 4, 5, 3, 2**14
_SURE_SUBTOTALS, _ROUNDING, _MOST_CHANCE = 6, 1e-3, 1e-6


def _are_equal(sums: Array, rows: Array) -> Array:
    """Whether rows hold these sums in every column. The first axis runs over columns."""
    return np.asarray((abs(sums - rows) <= _ROUNDING * abs(rows)).all(axis=0) & rows.any(axis=0))


class Totals:
    """Told by their arithmetic, in the target and the first models, whatever they are called."""

    def __init__(self) -> None:
        self._count, self._sums, self._rows, self._spreads = 0, np.zeros(1), 0, np.zeros(1)
        self._first: tuple[Array, int] | None = None
        self._last: list[tuple[Array, int]] = []

    def add(self, columns: Sequence[Any], rows: Sequence[int]) -> None:
        if len(columns) < 2:
            return
        values = np.array([np.ma.filled(each, 0) for each in columns[:_COLUMNS]], float)
        values[~np.isfinite(values)] = 0
        with np.errstate(all="ignore"):
            if self._first is None:
                self._first, start = (values[:, 0], rows[0]), values[:, :_FIRST_ROWS]
                # A column is no evidence where the others foretell it, as they do a constant.
                self._spreads = np.diag(
                    np.linalg.qr((start.T - start.mean(axis=1)) / len(start.T) ** 0.5, "r")
                )
                for shift in (0, 1):  # Subtotals may stand below their rows, or above.
                    _refuse_subtotals(start, rows, shift)
            self._count += int(np.count_nonzero(values[0]))  # Zeros are no evidence.
            self._sums, self._rows = self._sums + values.sum(axis=1), self._rows + len(rows)
        ends = range(max(0, len(rows) - _FOOTER_ROWS), len(rows))
        self._last = [*self._last, *((values[:, at], rows[at]) for at in ends)][-_FOOTER_ROWS:]

    def finish(self) -> None:
        if self._first is None:
            return
        rest = self._sums
        with np.errstate(all="ignore"):
            if self._count > _FEWEST_SUMMED and _are_equal(rest - self._first[0], self._first[0]):
                raise _refusal(self._first[1])
            footer = self._last[::-1][: max(0, self._count - _FEWEST_SUMMED)]
            for left_out, (values, row) in enumerate(footer, start=1):
                if _are_equal(rest := rest - values, values):
                    raise _refusal(row)
                if self._are_means(values, rest / (self._rows - left_out)):
                    raise _refusal(row, "the mean")

    def _are_means(self, values: Array, means: Array) -> bool:
        """To their last digit, and with so many digits that no row of data would be by chance."""
        if (
            self._rows <= 2 * _COLUMNS
            or not (abs(values - means) <= _ROUNDING**0.5 * abs(self._spreads).sum()).all()
        ):
            return False
        steps = 10.0 ** np.array([Decimal(f"{x:.12g}").as_tuple().exponent for x in values], float)
        chance = np.minimum(steps / abs(self._spreads), 1).prod()
        return bool((abs(values - means) <= steps).all() and chance < _MOST_CHANCE)


def _refuse_subtotals(values: Array, rows: Sequence[int], is_above: int) -> None:
    """A few may be chance, so they must go on to the end. Each is the largest of its group."""
    start, found = 0, list[int]()
    while len(found) < _SURE_SUBTOTALS and (rest := values[:, start:]).shape[1] >= _FEWEST_SUMMED:
        totals = rest[:, :1] if is_above else rest
        ends = np.flatnonzero(_are_equal(rest.cumsum(axis=1) - totals, totals)[2:]) + 2
        if not ends.size:
            return
        group, at = abs(rest[0, : ends[0] + 1]), 0 if is_above else ends[0]
        if np.count_nonzero(group >= group[at]) > 1:
            return
        found.append(start + at)
        start += ends[0] + 1
    if len(found) > 1:
        raise _refusal(rows[found[0]])


def _refusal(row: int, what: str = "a total") -> ValueError:
    return ValueError(f"row {row} is {what} of other rows; delete it, or if it is data, move it")
