"""Frames in memory: those of pandas, Polars and PyArrow, and mappings of columns."""

import functools
import itertools
import numbers
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .._inputs.adapters import stack
from .._inputs.containers import Kind, column_names, kind_of, labels_along
from .._inputs.group_labels import plain_label
from .._inputs.labels import check_labels
from .batches import Batch
from .columns import Columns, Roles, assign_roles

_NUMBERS, _TEXT, _SAMPLED_CELLS, _SAMPLED_ROWS = "numbers", "text", 16, 2000
_NUMBER = re.compile(r"(?i)\s*[-+]?(\d+(,\d{3})*[.,]?\d*|\.\d+)(e[-+]?\d+)?%?\s*")


def is_frame(data: Any) -> bool:
    return kind_of(data) is Kind.MAPPING or column_names(data) is not None


def names_of(frame: Any) -> list[Any]:
    return list(frame) if kind_of(frame) is Kind.MAPPING else column_names(frame) or []


def with_keys_as_columns(frame: Any, columns: Columns) -> Any:
    """A key may be a level of a pandas index."""
    if kind_of(frame) not in (Kind.PANDAS_FRAME, Kind.DASK_FRAME):
        return frame
    keys = (*columns.group_by, *columns.on, columns.model_column)
    index = getattr(frame, "_meta", frame).index
    is_wanted = any(x is not None and x in keys and x not in frame.columns for x in index.names)
    return frame.reset_index() if is_wanted else frame


def roles_in(frame: Any, columns: Columns) -> Roles:
    """The frame may be empty. A name that is not text, such as 3, is matched as "3"."""
    given, contents = names_of(frame), _contents(frame) if columns.predictions == () else ()
    roles = _roles(columns, tuple(map(str, given)), tuple(contents))
    return roles._replace(names=tuple(map(_by_text(given).get, roles.models)))


def _by_text(names: list[Any]) -> dict[str, Any]:
    return dict(zip(map(str, names), names, strict=True))


@functools.lru_cache(maxsize=16)
def _roles(columns: Columns, names: tuple[str, ...], contents: tuple[str, ...]) -> Roles:
    """Kept for the next table of a loop, where it would take a tenth of the time."""

    def non_models(some: list[str], _: Roles) -> dict[str, str]:
        content, times = dict(zip(names, contents, strict=True)), Counter(some)
        return {x: content[x] * (times[x] == 1) for x in some if content[x] != _NUMBERS}

    return assign_roles(columns, names, non_models)


def _contents(frame: Any) -> list[str]:
    """For each column: numbers, text, which includes categories, or else ""."""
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
    if name.lower().startswith(("cat", "dictionary", "enum", "large_string", "str")):
        return "" if name.lower().startswith("struct") else _TEXT
    if hasattr(dtype, "is_numeric"):
        return _NUMBERS * dtype.is_numeric()
    return _NUMBERS * (getattr(dtype, "kind", "O") in "iuf" or is_arrow_number(dtype))


def _first_cells(column: Any) -> Iterator[Any]:
    """Those that are not missing."""
    items = (each.as_py() if hasattr(each, "as_py") else each for each in column)
    return (each for each in items if plain_label(each) is not None)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number) and not isinstance(cell, bool)


def _content_of_cells(column: Any) -> str:
    first = next(_first_cells(column), 0)
    return _NUMBERS if _is_number(first) else _TEXT * isinstance(first, str)


def _refuse_numbers_as_text(name: str, column: Any) -> None:
    """Left out unseen, such a column would let another model win."""
    cells = list(
        itertools.islice(_first_cells(itertools.islice(column, _SAMPLED_ROWS)), _SAMPLED_CELLS)
    )
    found = [x for x in cells if _is_number(x) or (isinstance(x, str) and _NUMBER.fullmatch(x))]
    if 2 * len(found) > len(cells):
        raise TypeError(
            f"column {name!r} holds numbers as text or categories, such as {found[0]!r:.40}. "
            "Convert it to numbers if it is a model, or else name the models in predictions="
        )


def is_arrow_number(kind: Any) -> bool:
    return str(kind).startswith(("int", "uint", "float", "double", "halffloat", "decimal"))


def needed(frame: Any, roles: Roles) -> list[Any]:
    """The columns that have a role, or must show that they hold no numbers."""
    wanted = {*roles.numeric, *roles.labels, *roles.wide, *_texts(roles)}
    return [each for each in names_of(frame) if str(each) in wanted]


def _texts(roles: Roles) -> list[str]:
    return [name for name, content in roles.left_out.items() if content == _TEXT]


def length_of(frame: Any) -> int:
    if kind_of(frame) is not Kind.MAPPING:
        return len(frame)
    if len(lengths := set(map(len, frame.values()))) > 1:
        raise ValueError(f"the columns must have one length, not {sorted(lengths)}")
    return lengths.pop()


def rows_of(frame: Any, rows: slice) -> Any:
    if (kind := kind_of(frame)) is Kind.MAPPING:
        return {name: each[rows] for name, each in frame.items()}
    return frame.iloc[rows] if kind is Kind.PANDAS_FRAME else frame[rows]


def batch_of(frame: Any, roles: Roles, first_row: int = 0) -> Batch:
    kind, own = kind_of(frame), _by_text(names_of(frame))
    numbers, labels = ({x: frame[own[x]] for x in each} for each in (roles.numeric, roles.labels))
    models = list(map(own.__getitem__, roles.wide))
    if kind is Kind.MAPPING:  # Its columns may come from anywhere.
        labelled = ((f"column {x!r}", frame[x]) for x in needed(frame, roles))
        check_labels("index labels", [(name, labels_along(each, 0)) for name, each in labelled])
    for name in _texts(roles) if first_row == 0 else ():
        _refuse_numbers_as_text(name, frame[own[name]])
    if not models:
        wide = None
    elif kind is Kind.ARROW:
        wide = frame.select(models)
    elif kind is Kind.PANDAS_FRAME:
        wide = frame[models]
    elif kind is Kind.POLARS_FRAME:
        wide = frame[:, models]
    else:
        wide = stack(map(frame.get, models), models, "table", axis=1)
    return Batch(roles, numbers, labels, wide, range(first_row, first_row + length_of(frame)))
