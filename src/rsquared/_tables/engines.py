"""Tables by the engine that holds them. Each is asked only for the columns that have a role."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .._extras import require
from .._inputs.containers import Kind, kind_of
from .ahead import mapped_ahead
from .batches import Batches, Reduction
from .columns import Columns
from .frames import (
    batch_of,
    batch_rows,
    batches_in,
    in_large_tables,
    is_frame,
    length_of,
    needed,
    roles_in,
    rows_of,
    with_keys_as_columns,
)
from .partitions import OnDask, OnSpark

_JOINED_ROWS = 2**20  # at once. A join takes memory for each row, and one core.


def as_table(data: Any, name: str) -> Batches:
    if is_frame(data):
        return _InMemory(data)
    if kind_of(data) is Kind.DASK_FRAME:
        return OnDask(data)
    engine: type = type(data)
    if hasattr(engine, "mapInArrow"):
        return OnSpark(data)
    if hasattr(engine, "collect_batches"):
        return _Streamed(data.collect_schema().to_frame(), functools.partial(_of_polars, data))
    if hasattr(engine, "scanner"):
        return _Streamed(data.schema.empty_table(), functools.partial(_of_dataset, data))
    if hasattr(engine, "__arrow_c_stream__"):
        arrow = require("pyarrow", "files")
        if hasattr(engine, "project"):
            return _Streamed(arrow.table(data.limit(0)), functools.partial(_of_duckdb, data))
        reader = arrow.RecordBatchReader.from_stream(data)
        return _Streamed(reader.schema.empty_table(), functools.partial(_of_reader, [reader]))
    raise TypeError(
        f"{name} must be a table of pandas, Polars, PyArrow, DuckDB, Dask or Spark, or a mapping "
        f"of columns, not {engine.__name__}. For paths, call score_files"
    )


class _InMemory(NamedTuple):
    frame: Any

    def reduce[Result](self, columns: Columns, how: Reduction[Result]) -> Result | None:
        frame = with_keys_as_columns(self.frame, columns)
        roles, rows = roles_in(frame, columns), length_of(frame)
        if not columns.on or columns.predictions is None:
            return how.over(batches_in([frame], roles))

        def read_from(start: int) -> Result:
            part = rows_of(frame, slice(start, start + _JOINED_ROWS))
            return how.read(batch_of(part, roles, start))

        return how.fold(mapped_ahead(read_from, range(0, rows, _JOINED_ROWS)))


class _Streamed(NamedTuple):
    empty: Any  # a frame with all the columns
    frames: Callable[[list[str]], Iterable[Any]]

    def reduce[Result](self, columns: Columns, how: Reduction[Result]) -> Result | None:
        roles = roles_in(self.empty, columns)
        return how.over(batches_in(self.frames(needed(self.empty, roles)), roles))


def _of_polars(frame: Any, names: list[str]) -> Any:
    # By position, because Polars takes some names for patterns.
    position = {name: at for at, name in enumerate(frame.collect_schema())}
    chosen = frame.select(require("polars", "files").nth([position[each] for each in names]))
    return chosen.collect_batches(maintain_order=True)


def _of_dataset(dataset: Any, names: list[str]) -> Iterator[Any]:
    options = {"batch_size": batch_rows(len(names)), "batch_readahead": 2, "fragment_readahead": 1}
    return in_large_tables(dataset.to_batches(columns=names, **options))


def _of_duckdb(relation: Any, names: list[str]) -> Any:
    chosen = relation.project(", ".join('"{}"'.format(each.replace('"', '""')) for each in names))
    return chosen.to_arrow_reader(batch_rows(len(names)))


def _of_reader(unread: list[Any], names: list[str]) -> Iterator[Any]:
    if not unread:
        raise ValueError(
            "pairing these rows takes two passes, and a reader gives one. Pass a dataset, or the "
            "table from read_all()"
        )
    return in_large_tables(each.select(names) for each in unread.pop())
