"""Frames in memory: those of pandas, Polars and PyArrow, and mappings of columns."""

import numbers
from typing import Any

from .._inputs.adapters import stack
from .._inputs.containers import Kind, kind_of, labels_along
from .._inputs.group_labels import plain_label
from .._inputs.labels import check_labels
from .batches import Batch
from .columns import Columns, Roles, assign_roles


def is_frame(data: Any) -> bool:
    kind = kind_of(data)
    is_arrow = kind is Kind.ARROW and hasattr(data, "column_names")
    return is_arrow or kind in (Kind.PANDAS_FRAME, Kind.POLARS_FRAME, Kind.MAPPING)


def names_of(frame: Any) -> list[Any]:
    if (kind := kind_of(frame)) is Kind.MAPPING:
        return list(frame)
    return list(frame.column_names if kind is Kind.ARROW else frame.columns)


def with_keys_as_columns(frame: Any, columns: Columns) -> Any:
    """A key may be a level of a pandas index."""
    if kind_of(frame) not in (Kind.PANDAS_FRAME, Kind.DASK_FRAME):
        return frame
    keys, index = (
        (*columns.group_by, *columns.on, columns.model_column),
        getattr(frame, "_meta", frame).index,
    )
    is_wanted = any(x is not None and x in keys and x not in frame.columns for x in index.names)
    return frame.reset_index() if is_wanted else frame


def roles_in(frame: Any, columns: Columns) -> Roles:
    """The frame may be empty. A name that is not text, such as 3, is matched as "3"."""
    given = names_of(frame)
    by_text = dict(zip(map(str, given), given, strict=True))

    def non_models(names: list[str], _: Roles) -> dict[str, str]:
        holds_numbers = dict(zip(map(str, given), _hold_numbers(frame), strict=True))
        return {name: "" for name in names if not holds_numbers[name]}

    roles = assign_roles(columns, list(map(str, given)), non_models)
    return roles._replace(names=tuple(by_text[each] for each in roles.models))


def _hold_numbers(frame: Any) -> list[bool]:
    if (kind := kind_of(frame)) is Kind.POLARS_FRAME:
        return [each.is_numeric() for each in frame.dtypes]
    if kind is Kind.ARROW:
        return list(map(is_arrow_number, frame.schema.types))
    if kind is Kind.MAPPING:
        return [_begins_with_number(each) for each in frame.values()]
    return [
        dtype.kind in "iuf" or (dtype.kind == "O" and _begins_with_number(frame.iloc[:, at], dtype))
        for at, dtype in enumerate(frame.dtypes)
    ]


def _begins_with_number(column: Any, dtype: Any = None) -> bool:
    if str(dtype) in ("category", "str", "string"):
        return False
    items = (each.as_py() if hasattr(each, "as_py") else each for each in column)
    first = next((x for x in items if plain_label(x) is not None), 0)
    return isinstance(first, numbers.Number) and not isinstance(first, bool)


def is_arrow_number(kind: Any) -> bool:
    return str(kind).startswith(("int", "uint", "float", "double", "halffloat", "decimal"))


def needed(frame: Any, roles: Roles) -> list[Any]:
    """The columns that have a role."""
    wanted = {*roles.numeric, *roles.labels, *roles.wide}
    return [each for each in names_of(frame) if str(each) in wanted]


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
    kind, own = kind_of(frame), {str(each): each for each in names_of(frame)}
    numbers, labels = ({x: frame[own[x]] for x in each} for each in (roles.numeric, roles.labels))
    models = [own[each] for each in roles.wide]
    if kind is Kind.MAPPING:  # Its columns may come from anywhere.
        labelled = ((f"column {x!r}", frame[x]) for x in needed(frame, roles))
        check_labels("index labels", [(name, labels_along(each, 0)) for name, each in labelled])
    if not models:
        wide = None
    elif kind is Kind.ARROW:
        wide = frame.select(models)
    elif kind is Kind.PANDAS_FRAME:
        wide = frame[models]
    else:
        wide = (
            frame[:, models]
            if kind is Kind.POLARS_FRAME
            else stack(map(frame.get, models), models, "table", axis=1)
        )
    return Batch(roles, numbers, labels, wide, range(first_row, first_row + length_of(frame)))
