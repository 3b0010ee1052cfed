"""Find the header of a text file: the last line of names above the numbers."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from .._tables.columns import matching
from .cells import Cells
from .codes import is_number
from .readers import content_of
from .request import Reading

SPACES = "spaces"  # as a separator, any run of them
LONGEST_LINE = 2**24
_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"[^"]*$')
_UNIT = re.compile(r"[\[(].*[\])]|[^.?<>#*-][^.?<>#]*")  # as "m/s" is, and "n.d." or "<LOD" is not
_MOST_LINES_ABOVE, _MOST_HEADERS_TRIED, _ROWS_CHECKED = 1000, 20, 5  # Comments do not count.
_MOST_WRAPS = 100  # line breaks inside the cells of a header


class Dialect(NamedTuple):
    separator: str
    start: int  # the bytes above the rows, in UTF-8
    names: list[str]
    first_rows: list[list[str]]
    units: Sequence[str] = ()  # the cells of a line between the header and the rows


@contextlib.contextmanager
def opened(path: Path, encoding: str) -> Iterator[tuple[Any, Any]]:
    """The file's content in UTF-8, and the file itself."""
    with pa.OSFile(str(path)) as raw:
        yield pa.transcoding_input_stream(content_of(raw, path), encoding, "utf-8"), raw


def _lines(path: Path, reading: Reading) -> Iterator[tuple[str, int]]:
    """Each with the bytes up to its end."""
    with opened(path, reading.encoding) as (content, _):
        text, end = io.TextIOWrapper(content, "latin-1", newline=""), 0
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
            yield (
                line.encode("latin-1").decode(errors="replace").lstrip("\ufeff"),
                (end := end + len(line)),
            )


def fields(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line, separator = line.replace("\t", " ").strip(), " "
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _dialects(
    line: str, end: int, below: list[tuple[str, int]], reading: Reading
) -> Iterator[Dialect]:
    """For each separator that cuts the line. Commas come late, as numbers and names hold them."""
    for separator in [reading.separator] if reading.separator else ["\t", ";", "|", ",", SPACES]:
        separator = SPACES if separator == " " else separator
        if len(names := fields(line, separator)) < 2:
            continue
        rows = [x for x in (fields(text, separator) for text, _ in below) if any(map(str.strip, x))]
        if rows and all(len(each) == len(names) + 1 for each in rows):
            labels = {each[0] for each in rows}
            if not any(each[-1].strip() for each in rows):
                names = [*names, ""]
            elif len(labels) == len(rows) and (
                below[0][0].startswith('"')
                or not any(map(is_number, labels))
                or labels == {str(x + 1) for x in range(len(rows))}
            ):
                names = ["", *names]  # R heads no column of row names.
        yield Dialect(separator, end, names, rows)


def _candidates(path: Path, reading: Reading, wanted: str) -> Iterator[Dialect]:
    """From each line that has the wanted name and another."""
    lines: Iterator[tuple[str, int]] = itertools.islice(
        _lines(path, reading), reading.skip_rows, None
    )
    left = _MOST_LINES_ABOVE if reading.skip_rows is None else 1
    key = wanted.strip().casefold().replace('"', "")
    while left and (found := next(lines, None)):
        line, end = found
        left -= reading.skip_rows is not None or not line.startswith("#")
        may_have_name = '"' in line or key in line.casefold()
        if not (may_have_name if reading.header else line.strip()):
            continue
        lines, ahead, next_lines = itertools.tee(lines, 3)
        if line.startswith("#") and next(next_lines, ("",))[0].startswith("# "):
            continue
        for _ in range(_MOST_WRAPS):
            if not (
                line.count('"') % 2 and _OPEN_QUOTE.search(line) and (found := next(ahead, None))
            ):
                break
            line, end = line + found[0], found[1]
        rest = (x for x in ahead if x[0].strip() and not x[0].startswith("# "))
        below = list(itertools.islice(rest, _ROWS_CHECKED))
        if not reading.header:
            below.insert(0, (line, end))
            end = max(0, end - len(line.encode()))
        # `numpy.savetxt` writes its header as a comment.
        for dialect in _dialects(line.removeprefix("# "), end, below, reading):
            if not reading.header:
                dialect = dialect._replace(names=[str(x + 1) for x in range(len(dialect.names))])
            elif below and len(dialect.first_rows) > 1 and _are_units(dialect, wanted, reading):
                dialect = dialect._replace(
                    start=below[0][1],
                    first_rows=dialect.first_rows[1:],
                    units=dialect.first_rows[0],
                )
            if matching(wanted, dialect.names):
                yield dialect


def _are_units(dialect: Dialect, wanted: str, reading: Reading) -> bool:
    """Whether the first row has no number, and in the wanted column a word above a number."""
    first, second, *_ = dialect.first_rows
    if not (matching(wanted, dialect.names) and len(first) == len(second) == len(dialect.names)):
        return False
    at, content = dialect.names.index(matching(wanted, dialect.names)[0]), Cells(reading).content
    if is_number(first[at]) or matching(wanted, first) or not _UNIT.fullmatch(first[at].strip()):
        return False
    cell, row, below = (content(pa.array(each)) for each in ([first[at]], first, [second[at]]))
    return cell == row == "text" and not below


def find_dialect(path: Path, reading: Reading, wanted: str) -> Dialect:
    """A header heads rows of its own length with numbers, which a title or a comment does not."""
    doubtful: list[Dialect] = []
    for dialect in itertools.islice(_candidates(path, reading, wanted), _MOST_HEADERS_TRIED):
        rows = [each for each in dialect.first_rows if len(each) == len(dialect.names)]
        if reading.header and rows and matching(wanted, rows[0]):
            continue
        is_whole = bool(rows) and rows[0] is dialect.first_rows[0]
        cells = [cell for each in (rows if reading.header else rows[:1]) for cell in each]
        if is_whole and (
            any(map(is_number, cells)) or Cells(reading).content(pa.array(cells)) != "text"
        ):
            # If it repeats an earlier header, the rows between them are data too.
            return next((each for each in doubtful if each.names == dialect.names), dialect)
        doubtful.append(dialect)
    if doubtful:
        return doubtful[-1]  # Reading says what is wrong below it.
    lines = itertools.islice(_lines(path, reading), reading.skip_rows, None)
    if not (start := next((x.strip() for x, _ in lines if x.strip() and x[0] != "#"), None)):
        raise ValueError("the file is empty")
    if "\0" in start or "\ufffd" in start:
        raise ValueError(
            f"the file is not in {reading.encoding}; pass encoding=, such as 'utf-16' or 'cp1252'"
        )
    raise ValueError(
        f"no header has a column {wanted!r}; the file begins {start!r:.200}. If the name is right, "
        "pass separator=, skip_rows= or encoding=. If there are no names, pass header=False "
        "and number the columns from 1"
    )
