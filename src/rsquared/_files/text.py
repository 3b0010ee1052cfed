"""CSV and its kin. PyArrow reads every cell as text, so that no type is guessed."""

import contextlib
import math
import re
import threading
import weakref
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .._inputs.adapters import stack
from .cells import Cells, is_number
from .columns import SAMPLE_ROWS, Roles, assign_roles
from .header import Dialect, find_dialect, opened
from .request import Batch, Request

_RELEASE_SECONDS = 2
_SMALL_FILE = 2**19  # bytes, for which a second thread is not worth starting
_MOST_WITNESSES, _FOOTER_ROWS = 32, 5


class TextFile(NamedTuple):
    path: Path
    size: float
    request: Request
    dialect: Dialect
    roles: Roles

    def batches(self) -> Iterator[Batch]:
        roles, separator = self.roles, self.dialect.separator
        cells, numeric = Cells(self.request, separator), [*roles.numeric, *roles.models]
        wanted = numeric if roles.group is None else [*numeric, roles.group]
        # Some other columns too, which show blank rows, totals and stray quotes.
        taken, half = set(wanted), _MOST_WITNESSES // 2
        others = [name for name in self.dialect.names if name not in taken]
        witnesses = list(dict.fromkeys(others[:half] + others[-half:]))
        tables = _tables(self.path, self.request, self.dialect, wanted, witnesses)
        count, done, total = 0, 0, 0.0
        for table, position in _one_ahead(tables) if self.size > _SMALL_FILE else tables:
            rows: Any = range(count + 1, count + 1 + len(table))
            count += len(table)
            if (blank := _blank_rows(table)) is not None:
                table, rows = table.filter(~blank), np.asarray(rows)[~blank]
            columns = table.columns
            _refuse_swallowed_rows(columns[len(numeric) :], rows, self.dialect)
            arrays = cells.numbers(pa.concat_arrays(columns[: len(numeric)]), numeric, rows)
            shared, models = arrays[: len(roles.numeric)], arrays[len(roles.numeric) :]
            total = _refuse_totals(columns[len(numeric) :], rows, shared[0], total)
            pred = stack(models, roles.models, "", axis=1) if isinstance(models, list) else models.T
            groups = None if roles.group is None else cells.labels(columns[len(numeric)])
            yield Batch(roles.job(shared, pred, rows), groups, position - done)
            done = position


def _refuse_swallowed_rows(texts: list[Any], rows: Any, dialect: Dialect) -> None:
    """After a quote that is not closed, the next lines are read as one cell."""
    for cells in texts:
        for position in pc.indices_nonzero(pc.match_substring(cells, "\n")).to_pylist():
            parts = cells[position].as_buffer().to_pybytes().split(dialect.separator.encode())
            has_number = any(
                re.fullmatch(rb"[-+\d.,eE]+", x) for each in parts for x in each.split()
            )
            if len(parts) >= len(dialect.names) and has_number:
                raise ValueError(
                    f"a quote at row {rows[position]} is not closed, and takes in the next rows"
                )


def _refuse_totals(texts: list[Any], rows: Any, target: Any, earlier: float) -> float:
    """Scored as data, a spreadsheet's sum would swamp the rest. Returns the target's sum so far."""
    with np.errstate(all="ignore"):
        sums = earlier + np.nancumsum(np.ma.filled(target, 0), dtype=float)
    for at in range(max(0, len(sums) - _FOOTER_ROWS), len(sums)):
        if rows[at] > 2 and math.isclose(2 * np.ma.filled(target, 0)[at], sums[at], rel_tol=1e-3):
            words = b" ".join(cells[at].as_buffer().to_pybytes() for cells in texts)
            if re.search(rb"(?i)\b(totals?|sum)\b", words):
                raise ValueError(f"row {rows[at]} is a total of the rows above it; delete it")
    return float(sums[-1]) if len(sums) else earlier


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
    path: Path, request: Request, dialect: Dialect, columns: list[str], as_bytes: Sequence[str] = ()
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
        column_types=dict.fromkeys(numbered, pa.string())
        | {position[name]: pa.binary() for name in as_bytes},
        include_columns=[position[name] for name in (*columns, *as_bytes)],
    )
    try:
        with opened(path) as (content, raw), _parsing(dialect.separator, misfits) as parsing:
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
        if dialect.first_lines and len(first := dialect.first_lines[0]) == len(dialect.names):
            # It spares most files a second reading of their start.
            numeric = {x for x, cell in zip(dialect.names, first, strict=True) if is_number(cell)}
            names = [name for name in names if name not in numeric]
        for table, _ in _tables(path, request, dialect, names) if names else ():
            if len(table):
                sample = zip(names, table.slice(0, SAMPLE_ROWS).columns, strict=True)
                return dict.fromkeys(cells.prose_among(dict(sample)), True)
        return {}

    roles = assign_roles(request, dialect.names, non_models)
    return [TextFile(path.absolute(), path.stat().st_size, request, dialect, roles)], roles.left_out
