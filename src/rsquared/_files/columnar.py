"""Cut a file of typed columns into batches, which are read a few columns at a time."""

import functools
import itertools
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._engine.limits import get_num_threads
from .._inputs.adapters import as_source, stack
from .._inputs.sources import Source
from .._tables.arrow_columns import decoded, is_text
from .._tables.batches import Batch
from .._tables.columns import EMPTY, Columns, Roles, assign_roles, matching
from .._tables.contents import is_arrow_number
from .cells import SAMPLE_ROWS, Cells
from .paths import Format
from .readers import TableFile, reader_of
from .request import Reading
from .slabs import Slabs

_SLAB_BYTES = 2**25  # Decoded at once.
_TEXT_BYTES = 64  # for a cell, with its copies
_BATCH_ROWS, _BATCH_VALUES = 2**17, 2**22  # Short parts are joined up to the larger of these.
_PIECE_VALUES = 2**27  # for one task on a cluster


def _is_plain(kind: Any) -> bool:
    """Whether kernels read it as it is."""
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _distinct(kinds: Iterable[Any]) -> list[Any]:
    """At least one of each. PyArrow's types are slow to hash, and quick to compare."""
    return [kind for kind, _ in itertools.groupby(kinds)]


def _partitions(path: Path) -> dict[str, str | None]:
    """The columns that folders such as `region=north` stand for."""
    pairs = (urllib.parse.unquote(part).partition("=") for part in path.parent.parts)
    return {
        key: None if text == "__HIVE_DEFAULT_PARTITION__" else text
        for key, is_pair, text in pairs
        if is_pair
    }


class _Run(NamedTuple):
    """Parts that are read together."""

    parts: range
    rows: int | None  # None for one that is streamed


class ColumnarPiece(NamedTuple):
    path: Path
    format: Format
    size: float
    reading: Reading
    roles: Roles
    runs: list[_Run]
    first_row: int
    reader: TableFile | None  # kept open if the piece is read at once, and here

    def batches(self) -> Iterator[tuple[Batch, float]]:
        reader, roles = self.reader or reader_of(self.path, self.format, self.reading), self.roles
        cells, first, share = Cells(self.reading), self.first_row, self.size / len(self.runs)
        own = [x for x in dict.fromkeys(roles.numeric + roles.labels) if x in reader.types]
        kinds = _distinct(map(reader.types.get, roles.wide))
        is_plain = all(map(_is_plain, kinds)) and not cells.codes
        width = max((x.byte_width if _is_plain(x) else _TEXT_BYTES for x in kinds), default=0)

        def as_models(table: Any, rows: range) -> Source | None:
            if is_plain:
                return as_source(table, "the predictions") if kinds else None
            columns = [_numbers(table[x], x, cells, rows) for x in table.column_names]
            return stack(columns, table.column_names, "the predictions", axis=1) if kinds else None

        def slab(run: _Run, rows: range, span: slice) -> Any:
            return as_models(reader.read(run.parts, roles.wide[span]), rows)

        for run in self.runs:
            size = (run.rows or 0) * width * len(roles.wide)
            if run.rows and size > _SLAB_BYTES:
                rows = range(first, first := first + run.rows)
                shape, load = (run.rows, len(roles.wide)), functools.partial(slab, run, rows)
                wide = Slabs(shape, max(get_num_threads(), shape[1] * _SLAB_BYTES // size), load)
                yield self._batch(reader.read(run.parts, own), wide, rows, cells), share
                continue
            wanted = own + roles.wide
            tables = (
                [reader.read(run.parts, wanted)]
                if run.rows
                else reader.stream(run.parts[0], wanted)
            )
            for number, table in enumerate(filter(len, tables)):
                rows = range(first, first := first + (run.rows or len(table)))
                models = as_models(table.select(roles.wide), rows)
                yield self._batch(table, models, rows, cells), 0 if number else share

    def _batch(self, table: Any, wide: Source | None, rows: range, cells: Cells) -> Batch:
        if len(table) != len(rows):
            raise EOFError(f"it gave {len(table):,} of {len(rows):,} rows")

        def labels(name: str) -> Any:
            if name in table.column_names:
                return cells.without_missing(table[name])
            label = cells.without_missing(pa.array([_partitions(self.path)[name]], pa.string()))
            return pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int8), label)

        numbers = {x: _numbers(table[x], x, cells, rows) for x in self.roles.numeric}
        return Batch(self.roles, numbers, {x: labels(x) for x in self.roles.labels}, wide, rows)


def _numbers(column: Any, name: str, cells: Cells, rows: range) -> Any:
    column = decoded(column)
    if is_text(column.type) or pa.types.is_decimal(column.type):
        return cells.numbers(column, [name], rows)[0]
    if pa.types.is_nested(column.type):
        raise ValueError(
            f"column {name!r} holds lists. Flatten it, or leave it out with predictions="
        )
    if not _is_plain(column.type):
        as_source(column, f"column {name!r}")  # It refuses other types by name.
    return cells.without_missing(column)


def _non_models(
    reader: TableFile, cells: Cells, first: int | None, names: list[str], roles: Roles
) -> dict[str, str]:
    found, sampled = {}, []
    indexes = (reader.schema.pandas_metadata or {}).get("index_columns", ())
    for name in names:
        if pa.types.is_floating(kind := reader.types[name]) and name not in indexes:
            continue
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        item = getattr(kind, "value_type", kind)
        if name in indexes or not (is_arrow_number(item) or is_text(kind)):
            found[name] = EMPTY if pa.types.is_null(kind) else ""
        elif not (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
            sampled.append(name)
    if not sampled or first is None:
        return found
    tables = reader.stream(first, [*sampled, *roles.numeric[:1]], SAMPLE_ROWS)
    sample, texts = next(filter(len, tables))[:SAMPLE_ROWS], {}
    for name in sample.column_names:
        if not pa.types.is_nested((column := sample[name]).type):
            texts[name] = decoded(column).cast(pa.string())
        elif pc.max(pc.list_value_length(column)).as_py() != 1:  # One number in each is a model.
            found[name] = "lists"
    reasons = cells.non_models(texts, roles.target, len(names) - len(found))
    return found | {name: reason for name, reason in reasons.items() if reason != EMPTY}


def plan(
    path: Path, kind: Format, reading: Reading, columns: Columns, is_alone: bool, is_shared: bool
) -> tuple[list[ColumnarPiece], Roles]:
    """With `is_shared`, the file is cut into pieces for several workers."""
    reader = reader_of(path := path.absolute(), kind, reading)
    parts, names = reader.parts(), reader.schema.names
    keys = [
        x
        for x in (*columns.group_by, *columns.on, columns.model_column)
        if x and not matching(x, names)
    ]
    folders = [name for each in keys for name in matching(each, list(_partitions(path)))]
    first = next((number for number, rows in enumerate(parts) if rows != 0), None)
    roles = assign_roles(
        columns, names + folders, functools.partial(_non_models, reader, Cells(reading), first)
    )

    runs: list[_Run] = []
    most_rows = max(_BATCH_ROWS, _BATCH_VALUES // (len(roles.models) + len(roles.labels) + 1))
    for number, rows in enumerate(parts):
        start, held = (runs[-1].parts.start, runs[-1].rows) if runs else (0, None)
        if rows is not None and held and held + rows <= most_rows:
            runs[-1] = _Run(range(start, number + 1), held + rows)
        elif rows != 0:
            runs.append(_Run(range(number, number + 1), rows))

    pieces: list[ColumnarPiece] = []
    row = 1
    share = path.stat().st_size / max(1, len(runs))
    kept = reader if is_alone and not is_shared else None
    for run in runs:
        # The rows after a streamed part have no known numbers, so they stay in its piece.
        is_full = pieces and (row - pieces[-1].first_row) * len(roles.models) >= _PIECE_VALUES
        if not pieces or (is_shared and is_full and None not in parts):
            pieces.append(ColumnarPiece(path, kind, 0, reading, roles, [], row, kept))
        pieces[-1].runs.append(run)
        row += run.rows or 0
    return [each._replace(size=share * len(each.runs)) for each in pieces], roles
