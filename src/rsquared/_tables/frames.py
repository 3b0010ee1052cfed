"""Frames in memory: those of pandas, Polars and PyArrow, and mappings of columns."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from .._extras import require
from .._inputs.adapters import stack
from .._inputs.containers import Kind, column_names, kind_of, labels_along
from .._inputs.labels import check_labels
from .batches import Batch
from .columns import Columns, Roles, assign_roles
from .contents import NUMBERS, TEXT, contents_of, hidden_number

_BATCH_VALUES, _FEWEST_BATCH_ROWS = 2**22, 2**12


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
    levels = [x for x in index.names if x is not None and x in keys and x not in frame.columns]
    if not levels:
        return frame
    return frame.reset_index(levels) if index.nlevels > 1 else frame.reset_index()


def roles_in(frame: Any, columns: Columns) -> Roles:
    """The frame may be empty. A name that is not text, such as 3, is matched as "3"."""
    given, contents = names_of(frame), contents_of(frame) if columns.predictions == () else ()
    roles = _roles(columns, tuple(map(str, given)), tuple(contents))
    return roles._replace(names=tuple(map(_by_text(given).get, roles.models)))


def _by_text(names: list[Any]) -> dict[str, Any]:
    return dict(zip(map(str, names), names, strict=True))


@functools.lru_cache(maxsize=16)
def _roles(columns: Columns, names: tuple[str, ...], contents: tuple[str, ...]) -> Roles:
    """Kept for the next table of a loop, where it would take a tenth of the time."""

    def non_models(some: list[str], _: Roles) -> dict[str, str]:
        content, times = dict(zip(names, contents, strict=True)), Counter(some)
        return {x: content[x] if times[x] == 1 else "" for x in some if content[x] != NUMBERS}

    return assign_roles(columns, names, non_models)


def refuse_hidden_numbers(frame: Any, roles: Roles) -> None:
    """Left out unseen, such a column would let another model win."""
    own = _by_text(names_of(frame))
    for name in _texts(roles):
        if (number := hidden_number(frame[own[name]])) is not None:
            raise TypeError(
                f"column {name!r} holds numbers as text, categories or lists, such as "
                f"{number!r:.40}. Convert it to numbers if it is a model, or else name the "
                "models in predictions="
            )


def needed(frame: Any, roles: Roles) -> list[Any]:
    """The columns that have a role, or must show that they hold no numbers."""
    wanted = {*roles.numeric, *roles.labels, *roles.wide, *_texts(roles)}
    return [each for each in names_of(frame) if str(each) in wanted]


def _texts(roles: Roles) -> list[str]:
    return [name for name, content in roles.left_out.items() if content == TEXT]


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
    if first_row == 0 and roles.left_out:
        refuse_hidden_numbers(frame, roles)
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


def batch_rows(columns: int) -> int:
    return max(_FEWEST_BATCH_ROWS, _BATCH_VALUES // columns)


def batches_in(frames: Iterable[Any], roles: Roles) -> Iterator[Batch]:
    first = 0
    for frame in frames:
        if rows := length_of(frame):
            yield batch_of(frame, roles, first)
            first += rows


def in_large_tables(batches: Iterable[Any]) -> Iterator[Any]:
    """Short batches would each pay for a call, and for merging every group."""
    held, rows, table = [], 0, require("pyarrow", "files").Table
    for batch in batches:
        held.append(batch)
        if (rows := rows + len(batch)) >= batch_rows(batch.num_columns):
            yield table.from_batches(held)
            held, rows = [], 0
    if held:
        yield table.from_batches(held)
