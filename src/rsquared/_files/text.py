"""CSV and its kin. DuckDB finds the separator, and PyArrow reads every cell as text."""

import contextlib
import io
import itertools
import math
import re
import tempfile
import threading
import weakref
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .._extras import require
from .._inputs.adapters import stack
from .cells import Cells
from .columns import SAMPLE_ROWS, Roles, assign_roles, matching
from .request import Batch, Request

_MOST_LINES_ABOVE, _MOST_HEADERS_TRIED, _ROWS_CHECKED = 1000, 20, 5
_RELEASE_SECONDS = 2
_BYTES_SNIFFED = 1000
_LONGEST_LINE = 2**24
_BLOCK_BYTES, _FEWEST_BLOCK_ROWS = 2**21, 256


class Dialect(NamedTuple):
    separator: str
    skip_rows: int
    names: list[str]
    block_bytes: int


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The file's content, and the file itself."""
    with pa.OSFile(str(path)) as raw:
        yield pa.CompressedInputStream(raw, "gzip") if path.suffix.lower() == ".gz" else raw, raw


def _first_lines(path: Path, request: Request) -> Iterator[str]:
    encoding = "utf-8-sig" if request.encoding == "utf-8" else request.encoding
    with _opened(path) as (content, _):
        text = io.TextIOWrapper(content, encoding, errors="replace")
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise ValueError(f"a line is longer than the limit of {_LONGEST_LINE:,} characters")
            yield line


def _sniffed_separator(lines: list[str]) -> str:
    duckdb = require("duckdb", "files")
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        sample = Path(folder, "sample.csv")
        sample.write_text("".join(lines), "utf-8")
        options = "header=true, skip=0, comment='', all_varchar=true, ignore_errors=true"
        query = f"select Delimiter from sniff_csv(?, {options}, max_line_size={_LONGEST_LINE})"
        try:
            return str(database.execute(query, [str(sample)]).fetchone()[0])
        except duckdb.InvalidInputException:
            return ","


def _fields(line: str, separator: str) -> list[str]:
    data = line.rstrip("\n").encode() + b"\n"
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(block_size=len(data) + 1, use_threads=False),
            csv.ParseOptions(delimiter=separator),
        )
    except pa.ArrowInvalid:  # A title with a stray quote.
        return []
    return list(table.column_names)


def _headers(path: Path, request: Request) -> Iterator[tuple[Dialect, list[str]]]:
    """Each line that has the target and another column, with some lines below it."""
    first, wanted = request.skip_rows or 0, request.target.strip().casefold().replace('"', "")
    lines: Iterator[str] = itertools.islice(_first_lines(path, request), first, None)
    for number in range(first, first + (_MOST_LINES_ABOVE if request.skip_rows is None else 1)):
        line = next(lines, "")
        if not line or wanted not in line.casefold().replace('"', ""):
            continue
        lines, ahead = itertools.tee(lines)
        below = list(itertools.islice(filter(str.strip, ahead), 3 + _BYTES_SNIFFED // len(line)))
        longest = max(map(len, [line, *below]))
        block = max(_BLOCK_BYTES, min(_FEWEST_BLOCK_ROWS * longest, 2 * _LONGEST_LINE))
        # DuckDB does not try the space.
        for separator in request.separator or _sniffed_separator([line, *below]) + " ":
            names = _fields(line, separator)
            if len(names) > 1 and matching(request.target, names):
                yield Dialect(separator, number, names, block), below


def _heads_numbers(dialect: Dialect, below: list[str], request: Request) -> bool:
    """False for a title that happens to mention the target."""
    column = dialect.names.index(matching(request.target, dialect.names)[0])
    rows = [_fields(line, dialect.separator) for line in below[:_ROWS_CHECKED]]
    cells = [row[column] for row in rows if len(row) == len(dialect.names)]
    if cells and matching(request.target, cells[:1]):
        return False
    return bool(cells) and not Cells(request).prose_among({"": pa.array(cells)})


def find_dialect(path: Path, request: Request) -> Dialect:
    doubtful = []
    for dialect, below in itertools.islice(_headers(path, request), _MOST_HEADERS_TRIED):
        if _heads_numbers(dialect, below, request):
            return dialect
        doubtful.append(dialect)
    if doubtful:
        return doubtful[-1]  # Reading says what is wrong below it.
    lines = itertools.islice(_first_lines(path, request), request.skip_rows, _MOST_LINES_ABOVE)
    if not (start := next((x.strip() for x in lines if x.strip() and x[0] != "#"), None)):
        raise ValueError("the file is empty")
    raise ValueError(
        f"no header has a column {request.target!r}; the file begins {start!r:.200}. If the name "
        "is right, pass separator=, skip_rows= or encoding="
    )


class TextFile(NamedTuple):
    path: Path
    size: float
    request: Request
    dialect: Dialect
    roles: Roles

    def batches(self) -> Iterator[Batch]:
        roles, cells, count, done = self.roles, Cells(self.request), 0, 0
        numeric = [*roles.numeric, *roles.models]
        wanted = numeric if roles.group is None else [*numeric, roles.group]
        # One more column tells a blank row from one whose scores are all missing.
        taken, total, last = set(wanted), 0.0, None
        witness = [name for name in self.dialect.names if name not in taken][:1]
        tables = _tables(self.path, self.request, self.dialect, wanted + witness)
        for table, position in _one_ahead(tables):
            rows: Any = range(count + 1, count + 1 + len(table))
            count += len(table)
            if (blank := _blank_rows(table)) is not None:
                table, rows = table.filter(~blank), np.asarray(rows)[~blank]
            arrays = cells.numbers(pa.concat_arrays(table.columns[: len(numeric)]), numeric, rows)
            shared, models = arrays[: len(roles.numeric)], arrays[len(roles.numeric) :]
            pred = stack(models, roles.models, "", axis=1) if isinstance(models, list) else models.T
            groups = None if roles.group is None else cells.labels(table.column(len(numeric)))
            yield Batch(roles.job(shared, pred, rows), groups, position - done)
            done = position
            if len(table):
                total += np.nansum(shared[0], dtype=float)
                last = (
                    rows[-1],
                    float(shared[0][-1]),
                    table.slice(len(table) - 1).columns[len(numeric) :],
                )
        if last is not None:
            _refuse_a_total(*last, total)


def _refuse_a_total(row: int, value: float, texts: list[Any], total: float) -> None:
    """Scored as data, a spreadsheet's sum would swamp the rows above it."""
    is_named = any(re.search(r"(?i)\b(totals?|sum)\b", each[0].as_py()) for each in texts)
    if is_named and row > 2 and math.isclose(value, total - value, rel_tol=1e-3):
        raise ValueError(f"row {row} is a total of the rows above it, and not data; delete it")


def _one_ahead(items: Generator[Any, None, None]) -> Iterator[Any]:
    """Split the next block into cells while this one's are turned into numbers."""
    with contextlib.closing(items), ThreadPoolExecutor(1, "rsquared") as reader:
        upcoming = reader.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = reader.submit(next, items, None)
            yield item


def _blank_rows(table: Any) -> Any:
    """A mask of the rows that are only separators, as spreadsheets save empty ones; or None."""
    blank = None
    for column in table.itercolumns():
        is_empty = pc.equal(pc.binary_length(column), 0).to_numpy(zero_copy_only=False)
        blank = is_empty if blank is None else blank & is_empty
        if not blank.any():
            return None
    return blank


@contextlib.contextmanager
def _parsing(separator: str, misfits: list[Any]) -> Iterator[Any]:
    """Options that skip blank lines, and list any other line with the wrong number of cells."""

    def on_misfit(row: Any) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        misfits.append(row)
        return "error"

    options = csv.ParseOptions(delimiter=separator, newlines_in_values=True)
    options.invalid_row_handler, released = on_misfit, threading.Event()
    weakref.finalize(on_misfit, released.set)
    del on_misfit
    try:
        yield options
    finally:
        # PyArrow's own thread lets go of the handler. If Python is exiting by then, it aborts.
        options.invalid_row_handler = lambda _: "error"
        released.wait(_RELEASE_SECONDS)


def _tables(
    path: Path, request: Request, dialect: Dialect, columns: list[str]
) -> Generator[tuple[Any, int], None, None]:
    """The text of some columns, a block at a time, with the bytes of the file read so far."""
    misfits: list[Any] = []
    # By position, since names may repeat.
    position = {name: str(at) for at, name in reversed(list(enumerate(dialect.names)))}
    numbered = [str(at) for at in range(len(dialect.names))]
    reading = csv.ReadOptions(
        skip_rows=dialect.skip_rows + 1,
        column_names=numbered,
        block_size=dialect.block_bytes,
        encoding=request.encoding,
        use_threads=False,
    )
    converting = csv.ConvertOptions(
        column_types=dict.fromkeys(numbered, pa.string()),
        include_columns=[position[name] for name in columns],
    )
    try:
        with _opened(path) as (content, raw), _parsing(dialect.separator, misfits) as parsing:
            for batch in csv.open_csv(content, reading, parsing, converting):
                yield batch, raw.tell()
    except pa.ArrowInvalid as error:
        if misfits:
            row = misfits[0]
            raise ValueError(
                f"the header has {row.expected_columns} columns, but the line {row.text!r:.80} has "
                f"{row.actual_columns}. The file may be cut short, or need separator= or skip_rows="
            ) from error
        if "invalid UTF8" in str(error):
            raise ValueError(f"the file is not in {request.encoding}; pass encoding=") from error
        if "Empty CSV file" not in str(error) and "Could not skip" not in str(error):
            raise


def plan(path: Path, request: Request) -> tuple[list[TextFile], tuple[str, ...]]:
    dialect, cells = find_dialect(path, request), Cells(request)

    def non_models(names: list[str]) -> dict[str, bool]:
        for table, _ in _tables(path, request, dialect, names) if names else ():
            if len(table):
                sample = zip(names, table.slice(0, SAMPLE_ROWS).columns, strict=True)
                return dict.fromkeys(cells.prose_among(dict(sample)), True)
        return {}

    roles = assign_roles(request, dialect.names, non_models)
    return [TextFile(path.absolute(), path.stat().st_size, request, dialect, roles)], roles.left_out
