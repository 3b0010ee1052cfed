"""Cut a Parquet or Arrow file into pieces, which are read a few columns at a time."""

import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .._inputs.adapters import as_source, stack
from .._inputs.sources import Source
from .cells import Cells, decoded, is_text
from .columns import SAMPLE_ROWS, Roles, assign_roles, matching
from .readers import TableFile, divided, reader_of
from .request import Batch, Request
from .slabs import Slabs

_SLAB_BYTES = 2**27  # Decoded at once. Polars idles between queries, so smaller is slower.
_TEXT_BYTES = 64  # for a cell, with its copies
_PIECE_ROWS, _PIECE_VALUES = 2**21, 2**27  # Short stretches are joined up to these.


def _is_plain(kind: Any) -> bool:
    """Whether kernels read it as it is."""
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _partitions(path: Path) -> dict[str, str | None]:
    """The columns that folders such as `region=north` stand for."""
    pairs = (urllib.parse.unquote(part).partition("=") for part in path.parent.parts)
    return {
        key: None if text == "__HIVE_DEFAULT_PARTITION__" else text
        for key, is_pair, text in pairs
        if is_pair
    }


class Stretches(NamedTuple):
    path: Path
    size: float
    request: Request
    roles: Roles
    stretches: range
    rows: range
    is_streamed: bool

    def batches(self) -> Iterator[Batch]:
        reader, cells, models = reader_of(self.path), Cells(self.request), list(self.roles.models)
        has_group = self.roles.group in reader.schema.names
        shared = list(dict.fromkeys([*self.roles.numeric, *[self.roles.group or ""] * has_group]))

        def as_models(table: Any, names: list[str], rows: range) -> Source:
            if not cells.codes and all(_is_plain(reader.schema.field(name).type) for name in names):
                return as_source(table, "the predictions")
            return stack(_numbers(table, names, cells, rows), names, "the predictions", axis=1)

        def batch(table: Any, pred: Source, rows: range, size: float) -> Batch:
            if len(table) != len(rows):
                raise EOFError(f"it gave {len(table):,} of {len(rows):,} rows")
            job = self.roles.job(_numbers(table, self.roles.numeric, cells, rows), pred, rows)
            if self.roles.group is None or has_group:
                return Batch(job, pa.table(table)[self.roles.group] if has_group else None, size)
            label = pa.array([_partitions(self.path)[self.roles.group]], pa.string())
            return Batch(
                job,
                pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, "int8"), len(rows)), label),
                size,
            )

        def all_at_once(table: Any, rows: range, size: float) -> Batch:
            first, rest = divided(table, len(shared))
            return batch(first, as_models(rest, models, rows), rows, size)

        rows = range(self.rows.start + 1, self.rows.stop + 1)
        if self.is_streamed:
            first, size = rows.start, self.size
            for table in reader.stream(self.stretches.start, shared + models):
                part = range(first, first := first + len(table))
                share = min(size, self.size * len(part) / len(rows))
                size -= share
                yield all_at_once(table, part, share)
            return

        def slab(span: slice) -> Source:
            return as_models(
                reader.read(self.stretches, self.rows, models[span]), models[span], rows
            )

        kinds = {reader.schema.field(name).type for name in models}
        size = len(rows) * max(x.byte_width if _is_plain(x) else _TEXT_BYTES for x in kinds)
        if size * len(models) <= _SLAB_BYTES:
            yield all_at_once(
                reader.read(self.stretches, self.rows, shared + models), rows, self.size
            )
            return
        with Slabs((len(rows), len(models)), max(1, _SLAB_BYTES // size), slab) as pred:
            yield batch(reader.read(self.stretches, self.rows, shared), pred, rows, self.size)


def _numbers(table: Any, names: list[str], cells: Cells, rows: range) -> list[Any]:
    def converted(name: str, column: Any) -> Any:
        column = decoded(column)
        if cells.codes and _is_plain(column.type):
            column = pc.if_else(cells.are_codes(column.to_numpy()), None, column)
        if is_text(column.type) or pa.types.is_decimal(column.type):
            return cells.numbers(column, [name], rows)[0]
        return as_source(column, f"column {name!r}")

    table = pa.table(table)
    return [converted(name, table[name]) for name in names]


def _non_models(
    reader: TableFile, cells: Cells, names: list[str], first: int | None
) -> dict[str, bool]:
    kinds = {
        field.name: field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        for field in reader.schema
    }
    texts = [name for name in names if is_text(kinds[name])]
    may_be_numbers = (_is_plain, is_text, pa.types.is_decimal, pa.types.is_null)
    found = {x: False for x in names if not any(test(kinds[x]) for test in may_be_numbers)}
    indexes = (reader.schema.pandas_metadata or {}).get("index_columns", ())
    found |= {name: False for name in names if name in indexes}
    if texts and first is not None:
        for sample in filter(len, reader.stream(first, texts, SAMPLE_ROWS)):
            columns = dict(zip(texts, sample.slice(0, SAMPLE_ROWS).columns, strict=True))
            return dict.fromkeys(cells.prose_among(columns), True) | found
    return found


def plan(path: Path, request: Request) -> tuple[list[Stretches], tuple[str, ...]]:
    path = path.absolute()
    reader = reader_of(path)
    stretches, names = reader.stretches(), reader.schema.names
    folders = matching(request.group_by, list(_partitions(path))) if request.group_by else []
    first = next((number for number, (rows, _) in enumerate(stretches) if rows), None)
    roles = assign_roles(
        request,
        names if matching(request.group_by or "", names) else names + folders,
        lambda others: _non_models(reader, Cells(request), others, first),
    )

    most_rows = min(_PIECE_ROWS, _PIECE_VALUES // len(roles.models))
    pieces: list[Stretches] = []
    row = 0
    for number, (rows, is_streamed) in enumerate(stretches):
        piece = Stretches(
            path, 0, request, roles, range(number, number + 1), range(row, row + rows), is_streamed
        )
        row += rows
        if (
            pieces
            and not (is_streamed or pieces[-1].is_streamed)
            and len(pieces[-1].rows) + rows <= most_rows
        ):
            last = pieces.pop()
            piece = piece._replace(
                stretches=range(last.stretches.start, number + 1), rows=range(last.rows.start, row)
            )
        pieces.append(piece)
    size = path.stat().st_size
    return [x._replace(size=size * len(x.rows) / row) for x in pieces if x.rows], roles.left_out
