"""Turn columns of text into numbers or labels, and name any cell that is neither."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._tables.arrow_columns import decoded, is_text
from .._tables.columns import COUNTER, EMPTY, UNSURE
from .._tables.contents import is_arrow_number
from .codes import are_codes, codes_in, is_number
from .request import Reading

# The rows in which a column must show a number, to count as a model.
SAMPLE_ROWS = 2000

MISSING_NUMBERS = ("NA", "N/A", "#N/A", "<NA>", "NULL", "None")
_MISSING_LABELS = ("NA",)
_SPACES = "' \xa0\u202f"
_IN_ANY_STYLE = (
    r"(?i)^[-+]?(nan|inf|infinity)$"
    rf"|^[-+(\p{{Sc}} ]*[\d.,{_SPACES}]*\d[.,]?(e[-+]?\d+)?[-)%\p{{Sc}} ]*$"
)
_DATE = r"^\d\d?\.\d\d?\.(\d\d|\d{4})$|^\d{4}\.\d\d?\.\d\d?$"
_FEWEST_NUMBERED = 3
_MARKS = {",": "comma", ".": "point"}


def _separators(mark: str) -> str:
    """Of thousands, beside a decimal mark."""
    return f"[{'.' if mark == ',' else ','}{_SPACES}]"


def _number(mark: str) -> str:
    """A pattern for both PyArrow and `re`."""
    grouped = rf"[1-9]\d?\d?({_separators(mark)}\d\d\d)+([{mark}]\d*)?"
    plain = rf"(\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?"
    return rf"(?i)^[+-]?({plain}|{grouped}|inf|infinity|nan)$"


def _are_numbers(cells: Any, mark: str) -> Any:
    return pc.match_substring_regex(cells, _number(mark))


class Cells:
    """The cells of one file, which has one decimal mark."""

    def __init__(self, reading: Reading, separator: str = ",") -> None:
        self._may_group_by_points = separator != ","
        self.codes = codes_in(reading.missing)  # -999 may also be written -999.0.
        self.mark, self._missing = reading.decimal, reading.missing

    def _trimmed(self, cells: Any, missing: Sequence[str], *, any_case: bool = False) -> Any:
        """The cells without spaces around them, and null if they are missing."""
        cells = pc.utf8_trim_whitespace(decoded(cells))
        if pc.any(pc.starts_with(cells, '"')).as_py():  # A quote after a space is not read as one.
            cells = pc.replace_substring_regex(cells, '^"(.*)"$', r"\1")
        words = pa.array(["", *(missing if self._missing is None else self._missing)])
        fold = pc.ascii_lower if any_case else lambda each: each
        return pc.if_else(pc.is_in(fold(cells), fold(words)), None, cells)

    def _plain(self, cells: Any) -> Any:
        cells = pc.replace_substring(self._trimmed(cells, MISSING_NUMBERS, any_case=True), "−", "-")
        return pc.replace_substring_regex(cells, r"^\((\d.*)\)$", r"-\1")  # as accountants write

    def labels(self, cells: Any) -> Any:
        return self._trimmed(cells, _MISSING_LABELS)

    def without_missing(self, column: Any) -> Any:
        """A typed column, with null for what the user listed as missing."""
        if self._missing and is_text(column.type):
            return pc.if_else(
                pc.is_in(column := decoded(column), pa.array(self._missing)), None, column
            )
        if self.codes and is_arrow_number(column.type):
            return pc.if_else(are_codes(np.asarray(column), self.codes), None, column)
        return column

    def non_models(
        self, sample: Mapping[str, Any], target: str | None, candidates: int
    ) -> dict[str, str]:
        """Those of some columns that are no models, and what they hold."""
        found = {name: self.content(cells) for name, cells in sample.items() if name != target}
        found = {name: content for name, content in found.items() if content}
        numbered = [name for name, cells in sample.items() if _counts_rows(cells)]
        # If the target counts too, or nothing else is left, such a column may be a model after all.
        is_clear = target not in numbered and len(found) + len(numbered) < candidates
        for name in (each for each in numbered if each != target):
            found[name] = COUNTER if is_clear and len(sample[name]) >= _FEWEST_NUMBERED else UNSURE
        return found

    def content(self, cells: Any) -> str:
        """What they hold, or "" if any is a number in any country's style."""
        if not len(cells) or is_number(cells[0].as_py() or ""):
            return ""
        cells = self._plain(cells).drop_null()
        is_date = pc.match_substring_regex(cells, _DATE)
        are_numbers = pc.and_not(pc.match_substring_regex(cells, _IN_ANY_STYLE), is_date)
        return "" if pc.any(are_numbers).as_py() else "text" if len(cells) else EMPTY

    def numbers(self, cells: Any, names: Sequence[str], rows: Sequence[int]) -> list[Any]:
        """An array for each of some columns that lie end to end, with NaN for the missing.

        `names` and `rows` place a cell in errors.
        """
        cells, values = decoded(cells).cast(pa.string()), None
        if self.mark == "." and self._missing is None:
            with contextlib.suppress(pa.ArrowInvalid):
                values = np.asarray(cells.cast(pa.float64()))
        if values is None:
            cells = self._with_points(self._plain(cells), names, rows)
            values = np.asarray(cells.cast(pa.float64()))
        if self.codes:
            values = np.where(are_codes(values, self.codes), np.nan, values)
        matrix = values.reshape(len(names), len(rows))
        if not may_be_rounded(values):
            return list(matrix)
        return [_exactly(cells.slice(at * len(rows), len(rows)), x) for at, x in enumerate(matrix)]

    def settle_mark(self, cells: Iterable[str]) -> None:
        """By the first cell that is a number in one style alone."""
        for cell in cells if self.mark is None else ():
            if len(marks := [x for x in ".," if re.match(_number(x), cell, re.ASCII)]) == 1:
                self.mark = marks[0]
                return

    def _with_points(self, cells: Any, names: Sequence[str], rows: Sequence[int]) -> Any:
        if self.mark is None:
            with_point, with_comma = (_are_numbers(cells, mark) for mark in ".,")
            self.settle_mark(cells.filter(pc.xor(with_point, with_comma))[:1].to_pylist())
            are_both = pc.and_(with_point, with_comma)
            for mark in ",." if self.mark is None else ():
                has_mark = pc.and_(are_both, pc.match_substring(cells, mark))
                if (at := _first(has_mark)) < 0:
                    continue
                if mark == "," or (self._may_group_by_points and not pc.all(has_mark).as_py()):
                    raise ValueError(
                        f"{_place(cells, at, names, rows)}, whose {_MARKS[mark]} may mark "
                        "decimals or thousands. Pass decimal=',' or decimal='.' "
                        "to name the mark of decimals"
                    )
                self.mark = "."
        mark = self.mark or "."
        if (bad := _first(pc.invert(_are_numbers(cells, mark)))) >= 0:
            style = " with a decimal comma" if mark == "," else ""
            raise ValueError(
                f"{_place(cells, bad, names, rows)}, which is not a number{style}. Correct it, "
                "list it in missing=, or name the models in predictions="
            )
        return pc.replace_substring(
            pc.replace_substring_regex(cells, _separators(mark), ""), ",", "."
        )


def _counts_rows(cells: Any) -> bool:
    start = (cells[0].as_py() or "").strip() if len(cells) else ""
    if not re.fullmatch(r"[0-9]{1,18}", start):
        return False
    return all((x.as_py() or "").strip() == str(y) for y, x in enumerate(cells, int(start)))


def may_be_rounded(values: Any) -> bool:
    return bool(
        max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0))
        >= 2**53
    )


def _first(mask: Any) -> int:
    return int(pc.index(mask, True).as_py())


def _place(cells: Any, position: int, names: Sequence[str], rows: Sequence[int]) -> str:
    column, row = divmod(position, len(rows))
    return f"column {names[column]!r} holds {cells[position].as_py()!r:.60} at row {rows[row]}"


def _exactly(cells: Any, rounded: Any) -> Any:
    """A column of integers too long for float64, such as nanosecond times, as integers."""
    for kind in (pa.int64(), pa.uint64()):
        with contextlib.suppress(pa.ArrowInvalid):
            return np.ma.array(np.asarray(cells.cast(kind).fill_null(0)), mask=np.isnan(rounded))
    return rounded
