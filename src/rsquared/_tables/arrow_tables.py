"""Join, thin out and sort PyArrow tables, whose columns' names may repeat."""

import contextlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .._results.display import listed
from .arrow_columns import is_text, parsed


def _numbered(columns: Sequence[Any]) -> Any:
    return pa.table(list(columns), [str(at) for at in range(len(columns))])


def concatenated(tables: Sequence[Any]) -> Any:
    """A column that is text in some tables takes its type in others."""
    names, columns = tables[0].column_names, [each.columns for each in tables]
    for at, name in enumerate(names):
        kinds = [x[at].type for x in columns if not pa.types.is_null(x[at].type)]
        kind = next((each for each in kinds if not is_text(each)), pa.string())
        for own in columns:
            own[at] = parsed(own[at], kind, name) if is_text(own[at].type) else own[at]
    numbered = list(map(_numbered, columns))
    try:
        return pa.concat_tables(numbered, promote_options="permissive").rename_columns(names)
    except pa.ArrowTypeError as error:
        raise TypeError(f"the shards differ in the types of {listed(names)}: {error}") from None


def distinct(*tables: Any) -> Any:
    """PyArrow compares the bits of floats, so they get one zero and one missing value."""
    table = concatenated(tables)
    columns = [
        pc.if_else(pc.is_nan(x), None, pc.add(x, pa.scalar(0, x.type)))
        if x.type in (pa.float32(), pa.float64())
        else x
        for x in table.columns
    ]
    numbered = _numbered(columns)
    return numbered.group_by(numbered.column_names).aggregate([]).rename_columns(table.column_names)


def in_natural_order(table: Any, keys: int) -> Any:
    """By its first columns. A text file's keys are text, but 2 should still come before 10."""
    columns = []
    for each in table.columns[:keys]:
        with contextlib.suppress(pa.ArrowInvalid):
            columns += [each.cast(pa.float64())] if is_text(each.type) else []
        columns.append(each)
    by = _numbered(columns)
    return table.take(pc.sort_indices(by, [(each, "ascending") for each in by.column_names]))
