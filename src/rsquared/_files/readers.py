"""Files of typed columns behind one interface. A part is a row group or a record batch."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import json

from .._engine.limits import get_num_threads
from .._inputs.blocks import Array
from .paths import COMPRESSIONS, Format
from .request import Reading

_STREAMED_VALUES = 2**21
_LONGEST_LOADED = 2**22  # rows of a column
_THREADED_VALUES = 2**16  # For fewer, waking threads costs more than it saves.
_JSON_BLOCK = 2**24


class TableFile:
    schema: Any

    @functools.cached_property
    def types(self) -> dict[str, Any]:
        return dict(zip(self.schema.names, self.schema.types, strict=True))

    def parts(self) -> list[int | None]:
        """The rows of each part, or None for one that can only be streamed."""
        raise NotImplementedError

    def read(self, parts: range, columns: list[str]) -> Any:
        """A table of some whole parts."""
        raise NotImplementedError

    def stream(self, part: int, columns: list[str], most_rows: int | None = None) -> Iterator[Any]:
        """Tables that cover one part."""
        yield self.read(range(part, part + 1), columns)


def reader_of(path: Path, kind: Format, reading: Reading) -> TableFile:
    if kind == "npz":
        return _Npz(path, reading.model_axis)
    return _Parquet(path) if kind == "parquet" else _Ipc(path) if kind == "arrow" else _Json(path)


def content_of(file: Any, path: Path) -> Any:
    compression = COMPRESSIONS.get(path.suffix.lower())
    return pa.CompressedInputStream(file, compression) if compression else file


class _Parquet(TableFile):
    def __init__(self, path: Path) -> None:
        # With a buffer each page is decoded while it is in the cache, which saves a quarter.
        self._file = pq.ParquetFile(
            pa.OSFile(str(path)),
            buffer_size=2**16,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        self.schema = self._file.schema_arrow
        metadata = self._file.metadata
        self._rows = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]

    def parts(self) -> list[int | None]:
        return [each if each <= _LONGEST_LOADED else None for each in self._rows]

    def read(self, parts: range, columns: list[str]) -> Any:
        rows = sum(self._rows[parts.start : parts.stop])
        threads = rows * len(columns) >= _THREADED_VALUES and get_num_threads() > 1
        table = self._file.read_row_groups(parts, columns, use_threads=threads)
        # A name may also select the fields of a struct.
        return table if table.column_names == columns else table.select(columns)

    def stream(self, part: int, columns: list[str], most_rows: int | None = None) -> Iterator[Any]:
        rows = most_rows or max(1, _STREAMED_VALUES // len(columns))
        for batch in self._file.iter_batches(rows, [part], columns):
            yield pa.Table.from_batches([batch]).select(columns)


class _Ipc(TableFile):
    def __init__(self, path: Path) -> None:
        self._path = str(path)
        with pa.OSFile(self._path) as source:
            if (start := source.read(6)).startswith(b"FEA1"):
                raise ValueError("is in Feather's version 1; save it again with version=2")
            self._is_file = start == b"ARROW1"
            source.seek(0)
            self.schema = self._open(source, []).schema
        self._positions = {name: at for at, name in enumerate(self.schema.names)}

    def _open(self, source: Any, columns: list[str]) -> Any:
        options = pa.ipc.IpcReadOptions(included_fields=[self._positions[x] for x in columns])
        return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(source, options=options)

    def parts(self) -> list[int | None]:
        if not self._is_file:
            return [None]
        with pa.OSFile(self._path) as source:
            reader = self._open(source, self.schema.names[:1])
            return [len(reader.get_batch(x)) for x in range(reader.num_record_batches)]

    def read(self, parts: range, columns: list[str]) -> Any:
        with pa.OSFile(self._path) as source:
            reader, memory = self._open(source, columns), pa.default_cpu_memory_manager()
            # Copied, because a batch of a few columns holds on to room for all of them.
            return _checked([reader.get_batch(x).copy_to(memory) for x in parts], columns)

    def stream(self, part: int, columns: list[str], most_rows: int | None = None) -> Iterator[Any]:
        if self._is_file:
            yield self.read(range(part, part + 1), columns)
            return
        with pa.OSFile(self._path) as source:
            reader = self._open(source, columns)
            end = source.tell()
            for batch in reader:
                end = source.tell()
                yield _checked([batch], columns)
            # A stream has no footer, so one that is cut between two batches looks whole.
            if source.tell() == end:
                raise EOFError("the stream lacks its end marker")
            if source.read(1):
                raise ValueError(
                    "more follows the end of its stream; save each stream in its own file"
                )


def _checked(batches: list[Any], columns: list[str]) -> Any:
    """Kernels trust a table's lengths and offsets, which a damaged file could have wrong."""
    table = pa.Table.from_batches(batches)
    table.validate(full=True)
    return table.select(columns)


class _Json(TableFile):
    """An object on each line. The first block settles the columns."""

    def __init__(self, path: Path) -> None:
        self._path, self._texts = path, pa.schema([])
        found = next(self._batches()).schema
        # PyArrow would read some text as times, and drop their zones.
        self._texts = pa.schema(
            (x.name, pa.string()) for x in found if pa.types.is_timestamp(x.type)
        )
        self.schema = pa.schema(
            self._texts.field(x.name) if x.name in self._texts.names else x for x in found
        )

    def _batches(self) -> Iterator[Any]:
        options = json.ReadOptions(block_size=_JSON_BLOCK), json.ParseOptions(self._texts)
        with pa.OSFile(str(self._path)) as file:
            yield from json.open_json(content_of(file, self._path), *options)

    def parts(self) -> list[int | None]:
        return [None]

    def read(self, parts: range, columns: list[str]) -> Any:
        return pa.concat_tables(self.stream(0, columns))

    def stream(self, part: int, columns: list[str], most_rows: int | None = None) -> Iterator[Any]:
        return (pa.Table.from_batches([each]).select(columns) for each in self._batches())


class _Npz(TableFile):
    """Each array is a column, or along `model_axis` several. All are loaded."""

    def __init__(self, path: Path, model_axis: int | None) -> None:
        columns: dict[str, Array] = {}
        with np.load(path) as arrays:
            for name, array in arrays.items():
                if array.ndim == 2 and model_axis is None and array.shape[1] > 1:
                    raise ValueError(
                        f"{name!r} has shape {array.shape}; if it holds models, pass model_axis="
                    )
                if array.ndim == 2 and model_axis is not None and array.shape[model_axis] > 1:
                    columns |= {
                        f"{name}_{x}": y for x, y in enumerate(np.moveaxis(array, model_axis, 0))
                    }
                elif array.ndim:
                    columns[name] = array.ravel() if array.ndim == 2 else array.reshape(len(array))
        if len(lengths := set(map(len, columns.values()))) > 1:
            raise ValueError(f"its arrays must have one length, not {sorted(lengths)}")
        self._table = pa.table(columns)
        self.schema = self._table.schema

    def parts(self) -> list[int | None]:
        return [len(self._table)]

    def read(self, parts: range, columns: list[str]) -> Any:
        return self._table.select(columns)
