"""Tables by the engine that holds them. Each is asked only for the columns that have a role."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .._cluster.reduction import tree
from .._extras import require
from .._inputs.containers import Kind, kind_of
from .ahead import mapped_ahead
from .batches import Batch, Batches, Reduction, Result
from .columns import Columns, Roles
from .frames import batch_of, is_frame, length_of, needed, roles_in, rows_of, with_keys_as_columns

_BATCH_VALUES, _FEWEST_BATCH_ROWS = 2**22, 2**12
_JOINED_ROWS = 2**20  # at once. A join takes memory for each row, and one core.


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


def _batches(frames: Iterable[Any], roles: Roles) -> Iterator[Batch]:
    first = 0
    for frame in frames:
        if rows := length_of(frame):
            yield batch_of(frame, roles, first)
            first += rows


class _InMemory(NamedTuple):
    frame: Any

    def reduce(self, columns: Columns, how: Reduction[Result]) -> Result | None:
        frame = with_keys_as_columns(self.frame, columns)
        roles, rows = roles_in(frame, columns), length_of(frame)
        if not columns.on or columns.predictions is None:
            return how.over(_batches([frame], roles))

        def read_from(start: int) -> Result:
            part = rows_of(frame, slice(start, start + _JOINED_ROWS))
            return how.read(batch_of(part, roles, start))

        return how.fold(mapped_ahead(read_from, range(0, rows, _JOINED_ROWS)))


class _Streamed(NamedTuple):
    empty: Any  # a frame with all the columns
    frames: Callable[[list[str]], Iterable[Any]]

    def reduce(self, columns: Columns, how: Reduction[Result]) -> Result | None:
        roles = roles_in(self.empty, columns)
        return how.over(_batches(self.frames(needed(self.empty, roles)), roles))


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

    def reduce(self, columns: Columns, how: Reduction[Result]) -> Result | None:
        frame = with_keys_as_columns(self.frame, columns)
        roles = roles_in(frame._meta, columns)
        leaf = require("dask", "dask").delayed(functools.partial(_of_partition, roles, how))
        parts = frame[needed(frame._meta, roles)].to_delayed()
        leaves = [leaf(number, [part]) for number, part in enumerate(parts)]
        result: Result | None = tree(leaves, how.join_if_any).compute()
        return result


def _of_partition(
    roles: Roles, how: Reduction[Result], number: int, frames: Iterable[Any]
) -> Result | None:
    try:
        # The start of the first partition is the sample that shows what text holds.
        return how.over(_batches(frames, roles._replace(left_out={}) if number else roles))
    except ValueError as error:
        raise ValueError(f"partition {number}: {error}") from None


class _OnSpark(NamedTuple):
    frame: Any

    def reduce(self, columns: Columns, how: Reduction[Result]) -> Result | None:
        from pyspark.sql.pandas.types import to_arrow_schema

        empty = to_arrow_schema(self.frame.schema).empty_table()
        roles = roles_in(empty, columns)
        # By position, because Spark parses names.
        names = needed(empty, roles)
        position = {x: f"c{at}" for at, x in enumerate(empty.column_names)}
        numbered = self.frame.toDF(*(f"c{at}" for at in range(empty.num_columns)))
        chosen = numbered.select(*(position[each] for each in names))
        task = functools.partial(_on_executor, functools.partial(_of_partition, roles, how), names)
        # Spark collects one attempt of each task, in the order of the partitions.
        results = [
            pickle.loads(row[0]) for row in chosen.mapInArrow(task, "state binary").collect()
        ]
        for each in results:
            if isinstance(each, Exception):
                raise each
        return how.fold(results)


def _on_executor(
    read: Callable[[int, Iterable[Any]], Any], names: list[str], batches: Iterable[Any]
) -> Iterator[Any]:
    """A refusal comes back as a result. Spark would retry it, and bury its message."""
    from pyspark import TaskContext

    try:
        tables = (each.rename_columns(names) for each in _in_large_tables(batches))
        result = read(TaskContext.get().partitionId(), tables)
    except (ValueError, TypeError) as error:
        result = error
    yield require("pyarrow", "files").record_batch({"state": [pickle.dumps(result)]})
