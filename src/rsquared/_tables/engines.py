"""Tables by the engine that holds them. Each is asked only for the columns that have a role."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .._cluster.reduction import tree
from .._extras import require
from .._inputs.containers import Kind, kind_of
from .ahead import mapped_ahead
from .batches import Batch, Batches, Result, fold, joined_if_any
from .columns import Columns, Roles
from .frames import batch_of, is_frame, length_of, needed, roles_in, rows_of, with_keys_as_columns

_BATCH_VALUES, _FEWEST_BATCH_ROWS = 2**22, 2**12


def as_table(data: Any, name: str) -> Batches:
    if is_frame(data):
        return _InMemory(data)
    if kind_of(data) is Kind.DASK_FRAME:
        return _OnDask(data)
    engine: type = type(data)
    if hasattr(engine, "mapInArrow"):
        return _OnSpark(data)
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


def _batch_rows(columns: int) -> int:
    return max(_FEWEST_BATCH_ROWS, _BATCH_VALUES // columns)


def _read_all(
    frames: Iterable[Any], roles: Roles, read: Callable[[Batch], Result]
) -> Iterator[Result]:
    first = 0
    for frame in frames:
        if rows := length_of(frame):
            yield read(batch_of(frame, roles, first))
            first += rows


class _InMemory(NamedTuple):
    frame: Any

    def reduce(
        self,
        columns: Columns,
        read: Callable[[Batch], Result],
        join: Callable[[Result, Result], Result],
    ) -> Result | None:
        frame = with_keys_as_columns(self.frame, columns)
        roles, rows = roles_in(frame, columns), length_of(frame)
        if not columns.on or columns.predictions is None:
            return fold(join, _read_all([frame], roles, read))

        # A join takes memory for each row, and one core.
        def read_from(start: int) -> Result:
            return read(
                batch_of(rows_of(frame, slice(start, start + _BATCH_VALUES // 4)), roles, start)
            )

        return fold(join, mapped_ahead(read_from, range(0, rows, _BATCH_VALUES // 4)))


class _Streamed(NamedTuple):
    empty: Any  # a frame with all the columns
    frames: Callable[[list[str]], Iterable[Any]]

    def reduce(
        self,
        columns: Columns,
        read: Callable[[Batch], Result],
        join: Callable[[Result, Result], Result],
    ) -> Result | None:
        roles = roles_in(self.empty, columns)
        return fold(join, _read_all(self.frames(needed(self.empty, roles)), roles, read))


def _of_polars(frame: Any, names: list[str]) -> Any:
    # By position, because Polars takes some names for patterns.
    position = {name: at for at, name in enumerate(frame.collect_schema())}
    chosen = frame.select(require("polars", "files").nth([position[each] for each in names]))
    return chosen.collect_batches(maintain_order=True)


def _of_dataset(dataset: Any, names: list[str]) -> Iterator[Any]:
    options = {"batch_size": _batch_rows(len(names)), "batch_readahead": 2, "fragment_readahead": 1}
    return _in_large_tables(dataset.to_batches(columns=names, **options))


def _of_duckdb(relation: Any, names: list[str]) -> Any:
    chosen = relation.project(", ".join('"{}"'.format(each.replace('"', '""')) for each in names))
    read = getattr(chosen, "to_arrow_reader", None) or chosen.fetch_arrow_reader
    return read(_batch_rows(len(names)))


def _of_reader(unread: list[Any], names: list[str]) -> Iterator[Any]:
    if not unread:
        raise ValueError(
            "pairing these rows takes two passes, and a reader gives one. Pass a dataset, or the "
            "table from read_all()"
        )
    return _in_large_tables(each.select(names) for each in unread.pop())


def _in_large_tables(batches: Iterable[Any]) -> Iterator[Any]:
    """Short batches would each pay for a call, and for merging every group."""
    held, rows, table = [], 0, require("pyarrow", "files").Table
    for batch in batches:
        held.append(batch)
        if (rows := rows + len(batch)) >= _batch_rows(batch.num_columns):
            yield table.from_batches(held)
            held, rows = [], 0
    if held:
        yield table.from_batches(held)


class _OnDask(NamedTuple):
    frame: Any

    def reduce(
        self,
        columns: Columns,
        read: Callable[[Batch], Result],
        join: Callable[[Result, Result], Result],
    ) -> Result | None:
        frame = with_keys_as_columns(self.frame, columns)
        roles = roles_in(frame._meta, columns)
        leaf = require("dask", "dask").delayed(functools.partial(_of_partition, roles, read, join))
        parts = frame[needed(frame._meta, roles)].to_delayed()
        leaves = [leaf(number, [part]) for number, part in enumerate(parts)]
        result: Result | None = tree(leaves, functools.partial(joined_if_any, join)).compute()
        return result


def _of_partition(
    roles: Roles,
    read: Callable[[Batch], Result],
    join: Callable[[Result, Result], Result],
    number: int,
    frames: Iterable[Any],
) -> Result | None:
    try:
        # The start of the first partition is the sample that shows what text holds.
        return fold(join, _read_all(frames, roles._replace(left_out={}) if number else roles, read))
    except ValueError as error:
        raise ValueError(f"partition {number}: {error}") from None


class _OnSpark(NamedTuple):
    frame: Any

    def reduce(
        self,
        columns: Columns,
        read: Callable[[Batch], Result],
        join: Callable[[Result, Result], Result],
    ) -> Result | None:
        from pyspark.sql.pandas.types import to_arrow_schema

        empty = to_arrow_schema(self.frame.schema).empty_table()
        roles = roles_in(empty, columns)
        # By position, because Spark parses names.
        names, position = (
            needed(empty, roles),
            {x: f"c{at}" for at, x in enumerate(empty.column_names)},
        )
        numbered = self.frame.toDF(*(f"c{at}" for at in range(empty.num_columns)))
        chosen = numbered.select(*(position[each] for each in names))
        task = functools.partial(
            _on_executor, functools.partial(_of_partition, roles, read, join), names
        )
        # Spark collects one attempt of each task, in the order of the partitions.
        results = [
            pickle.loads(row[0]) for row in chosen.mapInArrow(task, "state binary").collect()
        ]
        for each in results:
            if isinstance(each, Exception):
                raise each
        return fold(join, results)


def _on_executor(
    read: Callable[[int, Iterable[Any]], Any], names: list[str], batches: Iterable[Any]
) -> Iterator[Any]:
    """A refusal comes back as a result. Spark would retry it, and bury its message."""
    from pyspark import TaskContext

    try:
        result = read(
            TaskContext.get().partitionId(),
            (x.rename_columns(names) for x in _in_large_tables(batches)),
        )
    except (ValueError, TypeError) as error:
        result = error
    yield require("pyarrow", "files").record_batch({"state": [pickle.dumps(result)]})
