"""CSV and its kin, in blocks of lines. A block that PyArrow cannot type is read again as text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .._engine.limits import get_num_threads
from .._inputs.adapters import stack
from .._inputs.small_frames import arrow_matrix
from .._tables.ahead import mapped_ahead
from .._tables.batches import Batch
from .._tables.columns import EMPTY, ROW_NUMBER, Columns, Roles, assign_roles
from .cells import MISSING_NUMBERS, SAMPLE_ROWS, Cells, may_be_rounded
from .codes import codes_in, is_number
from .header import LONGEST_LINE, SPACES, Dialect, fields, find_dialect, opened
from .request import Reading, notes
from .totals import Totals

_BLOCK_BYTES, _FEWEST_BLOCK_ROWS, _SAMPLE_BYTES = 2**22, 256, 2**21
_SMALLEST_SHARED = 2**18  # bytes, for which a thread is worth starting
_MOST_WITNESSES, _MOST_WRAPS = 32, 1000


class TextFile(NamedTuple):
    path: Path
    size: float
    reading: Reading
    dialect: Dialect
    roles: Roles

    def batches(self) -> Iterator[tuple[Batch, float]]:
        roles, cells, totals = self.roles, Cells(self.reading, self.dialect.separator), Totals()
        numeric, texts = roles.numeric + roles.wide, roles.labels
        summed = numeric if roles.weight is None else [numeric[0], *numeric[2:]]
        cells.settle_mark(
            cell.strip()
            for row in self.dialect.first_rows
            for x, cell in zip(self.dialect.names, row, strict=False)
            if x in summed[:8]
        )
        # Some other columns too, which show stray quotes.
        taken, half = {*numeric, *texts}, _MOST_WITNESSES // 2
        others = [name for name in self.dialect.names if name not in taken]
        witnesses = list(dict.fromkeys(others[:half] + others[-half:]))
        parser = _Parser(self.reading, self.dialect, numeric, texts, witnesses)
        mark = cells.mark or "."

        def attempt(item: tuple[bytes, int]) -> tuple[bytes, int, Any]:
            return *item, parser.typed(item[0], mark)

        count, done, block = 0, 0, b""
        for block, position, typed in mapped_ahead(
            attempt, _blocks(self.path, self.reading, self.dialect)
        ):
            is_sure = typed is not None and (cells.mark == mark or mark.encode() not in block)
            table, values = typed if is_sure else (parser.as_text(block), None)
            rows = range(count + 1, (count := count + len(table)) + 1)
            if not rows:
                continue
            rest = list(map(table.column, range(len(numeric), table.num_columns)))
            if b'"' in block:
                _refuse_swallowed_rows(rest, rows, self.dialect)
            if values is None:
                chunks = [x for each in table.columns[: len(numeric)] for x in each.chunks]
                values = cells.numbers(pa.concat_arrays(chunks), numeric, rows)
            labels = dict(zip(texts, map(cells.labels, rest), strict=False))
            numbers = dict(zip(roles.numeric, values, strict=False))
            models = values[len(roles.numeric) :]
            totals.add([*values[:1], *values[1 + (roles.weight is not None) :][:3]], rows)
            wide = None
            if len(models):
                wide = (
                    stack(models, roles.wide, "", axis=1) if isinstance(models, list) else models.T
                )
            yield Batch(roles, numbers, labels, wide, rows), position - done
            done = position
        totals.finish()
        if count and not block.endswith((b"\n", b"\r")):
            notes.warning(
                "%s: row %d, the last, has no line end, so it may be cut short", self.path, count
            )


def _blocks(
    path: Path, reading: Reading, dialect: Dialect, size: int | None = None
) -> Iterator[tuple[bytes, int]]:
    """Whole lines, with the bytes of the file that are read so far."""
    shared = max(_SMALLEST_SHARED, path.stat().st_size // (2 * get_num_threads()) + 1)
    size = size or max(min(_BLOCK_BYTES, shared), _FEWEST_BLOCK_ROWS * 16 * len(dialect.names))
    with opened(path, reading.encoding) as (content, raw):
        for start in range(0, dialect.start, size):
            content.read(min(size, dialect.start - start))
        held = content.read(size)
        while held and (more := content.read(size)):
            if len(held) > size + LONGEST_LINE:
                raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
            if end := _last_row_end(held):
                yield held[:end], raw.tell()
            held = held[end:] + more
        if held:
            yield held, raw.tell()


def _last_row_end(block: bytes) -> int:
    """The last line end outside quotes. If there is none nearby, a quote was stray."""
    line_end = b"\n" if b"\n" in block else b"\r"
    end = last = block.rfind(line_end) + 1
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    for _ in range(_MOST_WRAPS):
        if quotes % 2 == 0:
            return end or last
        quotes -= block.count(b'"', (start := block.rfind(line_end, 0, end - 1) + 1), end)
        end = start
    return last


class _Parser:
    """It gives the numeric columns, then the texts, then the witnesses as bytes."""

    def __init__(
        self,
        reading: Reading,
        dialect: Dialect,
        numeric: list[str],
        texts: list[str],
        witnesses: list[str],
    ) -> None:
        self._reading, self._dialect, self._numeric = reading, dialect, len(numeric)
        self._separator = " " if dialect.separator == SPACES else dialect.separator
        # By position, since names may repeat.
        position = {name: str(at) for at, name in reversed(list(enumerate(dialect.names)))}
        self._wanted = [position[name] for name in (*numeric, *texts, *witnesses)]
        self._types = dict.fromkeys(self._wanted, pa.string()) | {
            position[x]: pa.binary() for x in witnesses
        }
        # A column that is both a number and a label has to be read as text.
        self._may_type = not set(numeric) & set(texts) and not codes_in(reading.missing)
        self._no_row = re.compile(
            rb'(?m)^(?:[ \t"%b]*|#.*?)(?:\r?\n|\Z)' % re.escape(self._separator.encode())
        )

    def _read(self, block: bytes, types: dict[str, Any], **options: Any) -> Any:
        numbered = [str(at) for at in range(len(self._dialect.names))]
        return csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=numbered, block_size=len(block) + 1, use_threads=False),
            csv.ParseOptions(delimiter=self._separator),
            csv.ConvertOptions(
                column_types=self._types | types, include_columns=self._wanted, **options
            ),
        )

    def typed(self, block: bytes, mark: str) -> tuple[Any, Any] | None:
        """The table and a matrix of its numbers, or None if any cell needs a closer look."""
        has_comment = b"#" in block and (block.startswith(b"#") or b"\n#" in block)
        if has_comment or not self._may_type:
            return None
        missing = [
            "",
            *(MISSING_NUMBERS if self._reading.missing is None else self._reading.missing),
        ]
        types = dict.fromkeys(self._wanted[: self._numeric], pa.float64())
        try:
            table = self._read(block, types, null_values=missing, decimal_point=mark)
        except pa.ArrowInvalid:
            return None
        if not len(table):
            return None
        values = arrow_matrix(table.select(range(self._numeric))).T
        has_blank_row = table.column(0).null_count and np.isnan(values).all(axis=0).any()
        return None if has_blank_row or may_be_rounded(values) else (table, values)

    def as_text(self, block: bytes) -> Any:
        block = self._no_row.sub(self._if_data, block)
        if self._dialect.separator == SPACES:
            block = (
                re.sub(rb'("[^"\n]*")|[ \t]+', lambda x: x[1] or b" ", block)
                if b'"' in block
                else re.sub(rb"[ \t]+", b" ", block)
            )
            block = re.sub(rb"(?m)^ | (?=\r?$)", b"", block)
        try:
            return self._read(block or b"\n", {})
        except pa.ArrowInvalid as error:
            if misfit := re.search(r"Expected (\d+) columns, got (\d+): (.*)", str(error)):
                raise ValueError(
                    f"the header has {misfit[1]} columns, but the line {misfit[3]!r:.80} has "
                    f"{misfit[2]}. The file may be cut short, or need separator= or skip_rows="
                ) from error
            if "invalid UTF8" in str(error):
                raise ValueError(
                    f"the file is not in {self._reading.encoding}; pass encoding="
                ) from error
            raise

    def _if_data(self, line: re.Match[bytes]) -> bytes:
        """Nothing for a blank line or a comment. A row may begin with #, as for the label #1."""
        cells = fields(line[0].decode(errors="replace"), self._dialect.separator)
        if not line[0].startswith(b"#") or len(cells) == 1:
            return b""
        if not line[0].startswith((b"# ", b"## ")):  # It may be #DIV/0!.
            return line[0]
        is_whole = len(cells) == len(self._dialect.names)
        is_row = (
            is_whole
            and Cells(self._reading).content(pa.array([cells[int(self._wanted[0])]])) != "text"
        )
        return line[0] if is_row else b""


def _refuse_swallowed_rows(texts: list[Any], rows: Any, dialect: Dialect) -> None:
    """After a quote that is not closed, the next lines are read as one cell."""
    separator = b" " if dialect.separator == SPACES else dialect.separator.encode()
    for cells in texts:
        for position in pc.indices_nonzero(pc.match_substring(cells, "\n")).to_pylist():
            parts = cells[position].as_buffer().to_pybytes().split(separator)
            has_number = any(
                re.fullmatch(rb"[-+\d.,eE]+", x) for each in parts for x in each.split()
            )
            if len(parts) >= len(dialect.names) and has_number:
                raise ValueError(
                    f"a quote at row {rows[position]} is not closed, and takes in the next rows"
                )


def _non_models(
    path: Path, reading: Reading, dialect: Dialect, names: list[str], roles: Roles, candidates: int
) -> dict[str, str]:
    """By their start. Columns that are empty there are read on, until they show what they hold."""
    cells, own, found = Cells(reading), roles.numeric[:1], None
    for block, _ in _blocks(path, reading, dialect, _SAMPLE_BYTES):
        if not len(table := _Parser(reading, dialect, own, names, []).as_text(block)):
            continue
        columns = dict(zip(own + names, table.columns, strict=True))
        if found is None:
            sample = {name: each[:SAMPLE_ROWS] for name, each in columns.items()}
            found = cells.non_models(sample, roles.target, candidates)
        found |= {x: cells.content(columns[x]) for x in names if found.get(x) == EMPTY}
        if not (names := [x for x in names if found.get(x) == EMPTY]):
            break
    return {name: content for name, content in (found or {}).items() if content}


def plan(path: Path, reading: Reading, columns: Columns) -> tuple[list[TextFile], Roles]:
    wanted = (columns.target, columns.model_column, *columns.on, *columns.ignored)
    dialect = find_dialect(path, reading, next((x for x in wanted if x and x != ROW_NUMBER), ""))

    def non_models(names: list[str], roles: Roles) -> dict[str, str]:
        # A first cell with a fraction spares most columns a second reading of their start.
        first = dict(
            zip(dialect.names, dialect.first_rows[0] if dialect.first_rows else (), strict=False)
        )
        doubtful = [x for x in names if not (is_number(cell := first.get(x, "")) and "." in cell)]
        return _non_models(path, reading, dialect, doubtful, roles, len(names)) if doubtful else {}

    if dialect.units:
        notes.warning("%s: the line below the header is taken for units: %s", path, dialect.units)
    roles = assign_roles(columns, dialect.names, non_models)
    piece = TextFile(path.absolute(), path.stat().st_size, reading, dialect, roles)
    is_empty = not dialect.first_rows and not any(
        x.strip() for x, _ in _blocks(path, reading, dialect)
    )
    return [] if is_empty else [piece], roles
