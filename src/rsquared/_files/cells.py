"""Turn columns of text into numbers or labels, and name any cell that is neither."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .request import Request

_MISSING_NUMBERS = ("NA", "N/A", "#N/A", "<NA>", "NULL", "None")
_MISSING_LABELS = ("NA",)
_NUMBER = r"(?i)^[+-]?((\d+{0}?\d*|{0}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_PLAIN_NUMBER = re.compile(_NUMBER.format("[.]"), re.ASCII)
_IN_ANY_STYLE = (
    r"(?i)^[-+]?(nan|inf|infinity)$|^[-+(]?[\d.,' \x{a0}\x{202f}]*\d[.,]?(e[-+]?\d+)?[-)]?$"
)
_MAY_BE_THOUSANDS = r"^\s*[+-]?[1-9]\d?\d?[,.]\d\d\d\s*$"


def is_number(text: str) -> bool:
    """In the plainest style."""
    return _PLAIN_NUMBER.match(text) is not None


def is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(cells: Any) -> Any:
    """A column without its dictionary, and with any text in PyArrow's plain type."""
    if not pa.types.is_dictionary(cells.type):
        return cells.cast(pa.string()) if is_text(cells.type) else cells
    parts = [decoded(x.dictionary).take(x.indices) for x in getattr(cells, "chunks", [cells])]
    return pa.chunked_array(parts, pa.string() if is_text(cells.type) else cells.type.value_type)


class Cells:
    """The cells of one file, which has one decimal mark."""

    def __init__(self, request: Request, separator: str = "") -> None:
        self._may_group_by_points = separator == ";"
        # Such as -999, which may also be written -999.0 or be stored as a number.
        self.codes = [float(x) for x in request.missing or () if is_number(x)]
        self._decimal, self._missing = request.decimal, request.missing

    def _trimmed(self, cells: Any, missing: Sequence[str], *, any_case: bool = False) -> Any:
        """The cells without spaces around them, and null if they are missing."""
        cells = pc.utf8_trim_whitespace(decoded(cells))
        words = pa.array(["", *(missing if self._missing is None else self._missing)])
        fold = pc.ascii_lower if any_case else lambda each: each
        return pc.if_else(pc.is_in(fold(cells), fold(words)), None, cells)

    def _plain(self, cells: Any) -> Any:
        return pc.replace_substring(self._trimmed(cells, _MISSING_NUMBERS, any_case=True), "−", "-")

    def labels(self, cells: Any) -> Any:
        return self._trimmed(cells, _MISSING_LABELS)

    def prose_among(self, columns: Mapping[str, Any]) -> list[str]:
        return [name for name, cells in columns.items() if self._is_prose(cells)]

    def _is_prose(self, cells: Any) -> bool:
        """Whether some cells hold text and none is a number in any country's style."""
        if len(cells) and is_number(cells[0].as_py() or ""):
            return False
        cells = self._plain(cells).drop_null()
        is_date = pc.match_substring_regex(cells, r"^\d+\.\d+\.\d{4}$")
        are_numbers = pc.and_not(pc.match_substring_regex(cells, _IN_ANY_STYLE), is_date)
        return len(cells) > 0 and not pc.any(are_numbers).as_py()

    def numbers(self, cells: Any, names: Sequence[str], rows: Sequence[int]) -> Any:
        """An array for each of some columns that lie end to end, with NaN for the missing.

        They are the rows of one matrix if they can be. `names` and `rows` place a cell in errors.
        """
        cells = decoded(cells).cast(pa.string())
        values = None
        if self._decimal != "," and self._missing is None:
            values = _as_floats(cells)
        if values is None:
            cells = self._with_points(self._plain(cells), names, rows)
            values = np.asarray(cells.cast(pa.float64()))
        if self._decimal is None and (np.rint(values) != values)[values == values].any():
            if self._may_group_by_points:
                _refuse_thousands(cells, names, rows)
            self._decimal = "."
        if self.codes:
            values = np.where(self.are_codes(values), np.nan, values)
        matrix = values.reshape(len(names), len(rows))
        if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) < 2**53:
            return matrix
        return [_exactly(cells.slice(at * len(rows), len(rows)), x) for at, x in enumerate(matrix)]

    def are_codes(self, values: Any) -> Any:
        return np.isin(values, self.codes)

    def _with_points(self, cells: Any, names: Sequence[str], rows: Sequence[int]) -> Any:
        if self._decimal is None:
            has_comma = pc.and_(pc.match_substring(cells, ","), _matches(cells, ","))
            if _first(has_comma) >= 0:
                if (
                    _first(
                        pc.and_not(has_comma, pc.match_substring_regex(cells, _MAY_BE_THOUSANDS))
                    )
                    < 0
                ):
                    place = _place(cells, _first(has_comma), names, rows)
                    raise ValueError(
                        f"{place}, whose comma may mark decimals or thousands. "
                        "Pass decimal=',' for decimals, or save it without thousands separators"
                    )
                self._decimal = ","
        if (bad := _first(pc.invert(_matches(cells, self._decimal or ".")))) >= 0:
            place = _place(cells, bad, names, rows)
            mark = " with a decimal comma" if self._decimal == "," else ""
            raise ValueError(
                f"{place}, which is not a number{mark}. Correct it, list it in missing=, or "
                "name the models in predictions="
            )
        return pc.replace_substring(cells, ",", ".") if self._decimal == "," else cells


def _first(mask: Any) -> int:
    return int(pc.index(mask, True).as_py())


def _place(cells: Any, position: int, names: Sequence[str], rows: Sequence[int]) -> str:
    column, row = divmod(position, len(rows))
    return f"column {names[column]!r} holds {cells[position].as_py()!r:.60} at row {rows[row]}"


def _refuse_thousands(cells: Any, names: Sequence[str], rows: Sequence[int]) -> None:
    """As in 950;1.200, from a country that puts semicolons between cells."""
    has_point = pc.match_substring(cells, ".")
    is_decimal = pc.and_not(has_point, pc.match_substring_regex(cells, _MAY_BE_THOUSANDS))
    if _first(is_decimal) < 0 and not pc.all(has_point).as_py():
        raise ValueError(
            f"{_place(cells, _first(has_point), names, rows)}, whose point may mark decimals or "
            "thousands. Pass decimal='.' for decimals, or save it without thousands separators"
        )


def _matches(cells: Any, mark: str) -> Any:
    return pc.match_substring_regex(cells, _NUMBER.format(f"[{mark}]"))


def _as_floats(cells: Any) -> Any:
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _exactly(cells: Any, rounded: Any) -> Any:
    """A column of integers too long for float64, such as nanosecond times, as integers."""
    try:
        integers = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return rounded
    return np.ma.array(integers.fill_null(0).to_numpy(), mask=np.isnan(rounded))
