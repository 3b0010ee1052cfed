"""Find the header of a text file. DuckDB finds the separator."""

import contextlib
import io
import itertools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import csv

from .._extras import require
from .cells import Cells, is_number
from .columns import matching
from .request import Request

_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"[^"]*$')
_MOST_LINES_ABOVE, _MOST_HEADERS_TRIED, _ROWS_CHECKED = 1000, 20, 5
_MOST_WRAPS = 100  # line breaks inside the cells of a header
_BYTES_SNIFFED = 1000
_LONGEST_LINE = 2**24
_BLOCK_BYTES, _FEWEST_BLOCK_ROWS = 2**21, 256


class Dialect(NamedTuple):
    separator: str
    skip_rows: int
    names: list[str]
    block_bytes: int
    first_lines: list[list[str]]  # the cells of a few below the header


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The file's content, and the file itself."""
    with pa.OSFile(str(path)) as raw:
        yield pa.CompressedInputStream(raw, "gzip") if path.suffix.lower() == ".gz" else raw, raw


def _first_lines(path: Path, request: Request) -> Iterator[str]:
    with opened(path) as (content, _):
        text = io.TextIOWrapper(content, request.encoding, errors="replace")
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise ValueError(f"a line is longer than the limit of {_LONGEST_LINE:,} characters")
            yield line.lstrip("\ufeff")


def _sniffed_separator(lines: list[str]) -> str:
    if len(present := [each for each in ",;\t|" if each in lines[0]]) < 2:
        return "".join(present)  # DuckDB takes 40 ms, and has nothing to choose from.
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
    if '"' not in line:  # PyArrow takes 4 µs for each cell.
        return line.rstrip("\n").split(separator)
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


def _headers(path: Path, request: Request, prefix: str) -> Iterator[Dialect]:
    """Each line that has the prefix, the target and another column."""
    first, wanted = request.skip_rows or 0, request.target.strip().casefold().replace('"', "")
    lines: Iterator[str] = itertools.islice(_first_lines(path, request), first, None)
    for number in range(first, first + (_MOST_LINES_ABOVE if request.skip_rows is None else 1)):
        line, last = next(lines, ""), number
        lines, ahead = itertools.tee(lines)
        while line.count('"') % 2 and _OPEN_QUOTE.search(line) and last < number + _MOST_WRAPS:
            line, last = line + next(ahead, ""), last + 1
        if not (line and line.startswith(prefix) and wanted in line.casefold().replace('"', "")):
            continue
        line = line.removeprefix(prefix)
        below = list(itertools.islice(filter(str.strip, ahead), 3 + _BYTES_SNIFFED // len(line)))
        longest = max(map(len, [line, *below]))
        block = max(_BLOCK_BYTES, min(_FEWEST_BLOCK_ROWS * longest, 2 * _LONGEST_LINE))
        # DuckDB does not try the space, and can take decimal commas for separators.
        for separator in request.separator or _sniffed_separator([line, *below]) + "; ":
            names = _fields(line, separator)
            if len(names) > 1 and matching(request.target, names):
                rows = [_fields(each, separator) for each in below[:_ROWS_CHECKED]]
                yield Dialect(separator, last, names, block, rows)


def find_dialect(path: Path, request: Request) -> Dialect:
    """A header heads numbers, which a title that mentions the target does not."""
    doubtful: list[Dialect] = []
    for prefix in ("", "# "):  # `numpy.savetxt` writes its header as a comment.
        for dialect in itertools.islice(_headers(path, request, prefix), _MOST_HEADERS_TRIED):
            column = dialect.names.index(matching(request.target, dialect.names)[0])
            cells = [x[column] for x in dialect.first_lines if len(x) == len(dialect.names)]
            if matching(request.target, cells[:1]):
                continue
            if cells and (
                is_number(cells[0]) or not Cells(request).prose_among({"": pa.array(cells)})
            ):
                # If it repeats an earlier header, the rows between them are data too.
                return next((each for each in doubtful if each.names == dialect.names), dialect)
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
