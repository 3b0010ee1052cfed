"""Parquet and Arrow IPC behind one interface. A stretch is a row group or a record batch."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from .request import format_of

_STREAMED_VALUES = 2**21
# Polars loads a row group's whole column to decode any part of it.
_LONGEST_LOADED = 2**22


class TableFile(Protocol):
    schema: Any

    def stretches(self) -> list[tuple[int, bool]]:
        """The rows of each stretch, and whether it can only be streamed."""

    def read(self, stretches: range, rows: range, columns: list[str]) -> Any:
        """A table, of any library, of some whole stretches. They hold these rows of the file."""

    def stream(
        self, stretch: int, columns: list[str], most_rows: int | None = None
    ) -> Iterator[Any]:
        """PyArrow tables that cover one stretch."""


def divided(table: Any, position: int) -> tuple[Any, Any]:
    """The columns before a position, and the rest."""
    if isinstance(table, pa.Table):
        return table.select(range(position)), table.select(range(position, table.num_columns))
    return table[:, :position], table[:, position:]


def reader_of(path: Path) -> TableFile:
    status = path.stat()
    return _reader(path, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=1)  # A footer can take longer to read than a piece's values.
def _reader(path: Path, *version: int) -> TableFile:
    return _Parquet(path) if format_of(path) == "parquet" else _Ipc(path)


class _Parquet:
    def __init__(self, path: Path) -> None:
        with pq.ParquetFile(path) as file:
            self._path, self._metadata, self.schema = path, file.metadata, file.schema_arrow
        self._positions = {name: at for at, name in enumerate(self.schema.names)}

    @functools.cached_property
    def _frame(self) -> Any:
        frame = pl.scan_parquet(self._path, glob=False, hive_partitioning=False)
        frame.collect_schema()  # Reads the footer once, for every query that follows.
        return frame

    def stretches(self) -> list[tuple[int, bool]]:
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return [(group.num_rows, group.num_rows > _LONGEST_LOADED) for group in groups]

    def read(self, stretches: range, rows: range, columns: list[str]) -> Any:
        # By position, because Polars takes some names for patterns.
        chosen = pl.nth([self._positions[name] for name in columns])
        return self._frame.slice(rows.start, len(rows)).select(chosen).collect(engine="streaming")

    def stream(
        self, stretch: int, columns: list[str], most_rows: int | None = None
    ) -> Iterator[Any]:
        rows = most_rows or max(1, _STREAMED_VALUES // len(columns))
        options = {"metadata": self._metadata, "buffer_size": 2**16, "pre_buffer": False}
        with pq.ParquetFile(self._path, **options) as file:
            for batch in file.iter_batches(rows, [stretch], columns):
                yield pa.Table.from_batches([batch]).select(columns)


class _Ipc:
    def __init__(self, path: Path) -> None:
        self._path = str(path)
        with pa.OSFile(self._path) as source:
            self._is_file = source.read(6) == b"ARROW1"
            source.seek(0)
            self.schema = self._open(source, []).schema
        self._positions = {name: at for at, name in enumerate(self.schema.names)}

    def _open(self, source: Any, columns: list[str]) -> Any:
        options = pa.ipc.IpcReadOptions(included_fields=[self._positions[x] for x in columns])
        return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(source, options=options)

    def stretches(self) -> list[tuple[int, bool]]:
        if not self._is_file:
            return [(1, True)]  # Its rows are not known until it is read.
        with pa.OSFile(self._path) as source:
            reader = self._open(source, self.schema.names[:1])
            return [(len(reader.get_batch(x)), False) for x in range(reader.num_record_batches)]

    def read(self, stretches: range, rows: range, columns: list[str]) -> Any:
        with pa.OSFile(self._path) as source:
            reader, memory = self._open(source, columns), pa.default_cpu_memory_manager()
            # Copied, because a batch of a few columns holds on to room for all of them.
            return _checked([reader.get_batch(x).copy_to(memory) for x in stretches], columns)

    def stream(
        self, stretch: int, columns: list[str], most_rows: int | None = None
    ) -> Iterator[Any]:
        if self._is_file:
            yield self.read(range(stretch, stretch + 1), range(0), columns)
            return
        with pa.OSFile(self._path) as source:
            for batch in self._open(source, columns):
                yield _checked([batch], columns)
            # A stream has no footer, so one that is cut between two batches looks whole.
            source.seek(max(0, source.size() - 4))
            if source.read() != bytes(4):
                raise EOFError("the stream lacks its end marker")


def _checked(batches: list[Any], columns: list[str]) -> Any:
    """Kernels trust a table's lengths and offsets, which a damaged file could have wrong."""
    table = pa.Table.from_batches(batches)
    table.validate(full=True)
    return table.select(columns)
