"""Frames of Dask and Spark. Each partition is read where it lies, and only its result travels."""

import functools
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .._cluster.reduction import tree
from .._extras import require
from .batches import Reduction
from .columns import Columns, Roles
from .frames import (
    batches_in,
    in_large_tables,
    length_of,
    needed,
    refuse_hidden_numbers,
    roles_in,
    with_keys_as_columns,
)


class OnDask(NamedTuple):
    frame: Any

    def reduce[Result](self, columns: Columns, how: Reduction[Result]) -> Result | None:
        frame = with_keys_as_columns(self.frame, columns)
        roles = roles_in(frame._meta, columns)
        leaf = require("dask", "dask").delayed(functools.partial(_of_partition, roles, how))
        parts = frame[needed(frame._meta, roles)].to_delayed()
        leaves = [leaf(number, [part]) for number, part in enumerate(parts)]
        return _settled(tree(leaves, functools.partial(_joined, how)).compute())


class _Partition[Result](NamedTuple):
    result: Result | None
    refusal: TypeError | None  # It counts only if no partition before this one has rows.


def _of_partition[Result](
    roles: Roles, how: Reduction[Result], number: int, frames: Iterable[Any]
) -> _Partition[Result] | None:
    frames, refusal = filter(length_of, frames), None
    if (first := next(frames, None)) is None:
        return None
    try:
        refuse_hidden_numbers(first, roles)
    except TypeError as error:
        if number == 0:
            raise
        refusal = error
    try:
        batches = batches_in(itertools.chain([first], frames), roles._replace(left_out={}))
        return _Partition(how.over(batches), refusal)
    except ValueError as error:
        raise ValueError(f"partition {number}: {error}") from None


def _joined[Result](
    how: Reduction[Result], a: _Partition[Result] | None, b: _Partition[Result] | None
) -> _Partition[Result] | None:
    return a._replace(result=how.join_if_any(a.result, b.result)) if a and b else a or b


def _settled[Result](whole: _Partition[Result] | None) -> Result | None:
    if whole and whole.refusal:
        raise whole.refusal
    return whole.result if whole else None


class OnSpark(NamedTuple):
    frame: Any

    def reduce[Result](self, columns: Columns, how: Reduction[Result]) -> Result | None:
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
        return _settled(functools.reduce(functools.partial(_joined, how), results, None))


def _on_executor(
    read: Callable[[int, Iterable[Any]], Any], names: list[str], batches: Iterable[Any]
) -> Iterator[Any]:
    """A refusal comes back as a result. Spark would retry it, and bury its message."""
    from pyspark import TaskContext

    try:
        tables = (each.rename_columns(names) for each in in_large_tables(batches))
        result = read(TaskContext.get().partitionId(), tables)
    except (ValueError, TypeError) as error:
        result = error
    yield require("pyarrow", "files").record_batch({"state": [pickle.dumps(result)]})
