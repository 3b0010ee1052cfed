"""What the columns of a frame hold, by their types or else by their first cells."""

import itertools
import numbers
import re
from collections.abc import Iterator
from typing import Any

from .._inputs.containers import Kind, kind_of
from .._inputs.group_labels import plain_label
from .columns import EMPTY

NUMBERS, TEXT = "numbers", "text"
_SAMPLED_CELLS, _SAMPLED_ROWS = 16, 2000
_MAY_HIDE_NUMBERS = (
    "array",
    "cat",
    "dictionary",
    "enum",
    "fixed_size_list",
    "large_",
    "list",
    "str",
)
_NUMBER = re.compile(r"(?i)\s*[-+]?(\d+(,\d{3})*[.,]?\d*|\.\d+)(e[-+]?\d+)?%?\s*")


def contents_of(frame: Any) -> list[str]:
    """For each column: numbers; text, which stands for all that may hide numbers; empty; or ""."""
    if (kind := kind_of(frame)) is Kind.MAPPING:
        return list(map(_content_of_cells, frame.values()))
    types = frame.schema.types if kind is Kind.ARROW else list(frame.dtypes)
    if kind is Kind.POLARS_FRAME:  # Its types are slow to hash, and their classes are not.
        types = list(map(type, types))
    contents = map({each: _content_of_type(each) for each in set(types)}.get, types)
    return [
        _content_of_cells(frame.iloc[:, at]) if x is None else x for at, x in enumerate(contents)
    ]


def _content_of_type(dtype: Any) -> Any:
    """None for pandas' objects, which may be anything."""
    if (name := str(dtype)) == "object":
        return None
    if name.lower().startswith("null"):
        return EMPTY
    if name.lower().startswith("struct"):
        return ""
    if name.lower().startswith(_MAY_HIDE_NUMBERS):
        return TEXT
    if hasattr(dtype, "is_numeric"):
        return NUMBERS if dtype.is_numeric() else ""
    return NUMBERS if getattr(dtype, "kind", "O") in "iuf" or is_arrow_number(dtype) else ""


def _first_cells(column: Any) -> Iterator[Any]:
    """Those that are not missing."""
    items = (each.as_py() if hasattr(each, "as_py") else each for each in column)
    return (each for each in items if plain_label(each) is not None)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number) and not isinstance(cell, bool)


def _content_of_cells(column: Any) -> str:
    if not len(column) and kind_of(column) is Kind.PANDAS_SERIES:  # Dask's stand-in for objects
        return TEXT
    first = _unwrapped(next(_first_cells(column), 0))
    if isinstance(first, str):
        return TEXT
    return NUMBERS if _is_number(first) else ""


def _unwrapped(cell: Any) -> Any:
    """The item of a list of one, which is how some libraries give each prediction."""
    is_list = kind_of(cell) in (Kind.NUMPY, Kind.SEQUENCE, Kind.POLARS_SERIES)
    return cell[0] if is_list and getattr(cell, "ndim", 1) == 1 and len(cell) == 1 else cell


def hidden_number(column: Any) -> Any:
    """One of the first cells of a column of `TEXT`, if most of those are numbers; else None."""
    start = itertools.islice(column, _SAMPLED_ROWS)
    cells = list(map(_unwrapped, itertools.islice(_first_cells(start), _SAMPLED_CELLS)))
    found = [x for x in cells if _is_number(x) or (isinstance(x, str) and _NUMBER.fullmatch(x))]
    return found[0] if 2 * len(found) > len(cells) else None


def is_arrow_number(kind: Any) -> bool:
    return str(kind).startswith(("int", "uint", "float", "double", "halffloat", "decimal"))
