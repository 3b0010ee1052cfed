"""Find the groups of a column of labels, and then the group of each row."""

import bisect
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.reading import ROW
from .._engine.team import run_task
from .._inputs.blocks import Array
from .._inputs.group_labels import Groups, is_uniform, number_of, sorted_groups
from .._inputs.job import MODEL, OUTPUT, Job
from .codes import OWN_GROUPS, Codes, Coding, Digit, RowCodes, write_digits
from .hashing import SPAN_LANES, Span, SpanParameters
from .key_table import KeyTable
from .keys import Chunk, Column, KeyColumns, as_columns, as_keys, named_by

_WINDOW_ROWS = 2**22  # Rows whose codes are held at once, in 16 MiB.
_DIRECT_WINDOW_ROWS = 2**24
_KEPT_ROWS = 2**24  # Up to here, text is hashed once and its codes are kept, in at most 64 MiB.
_LARGEST_DIRECT = 2**60  # Four times a key must fit an address.
_FEW_CELLS, _SHORT_SPAN, _SPAN_ROWS = 8, 64, 2**16


class _Keyed:
    """A column whose distinct keys are known."""

    def __init__(self, column: Column, *, spare_groups: bool = False) -> None:
        """With `spare_groups`, some keys may be absent from the column."""
        self.column, self._rows = column, sum(each.rows for each in column.chunks)
        self._numbers: dict[int, Array] = {}
        self._span = self._filled_span(spare_groups)
        if self._span is not None:
            self.keys = np.arange(self._span.start, self._span.stop, dtype=column.integer_type)
            self.labels = self._labels()
            if not is_uniform(self.labels):  # An unused category could change the others' type.
                self._span = None
        if self._span is None:
            self.keys = self._hashed_keys()
            self.labels = self._labels()

    def _filled_span(self, spare_groups: bool) -> range | None:
        """From the least key to the greatest, if a sample shows all present, or half may do."""
        chunks, dtype = self.column.chunks, self.column.integer_type
        if dtype is None or not chunks or any(x.is_nullable or x.rows < SPAN_LANES for x in chunks):
            return None
        least, most = self.column.bounds or _bounds(chunks, dtype)
        if max(-least, most) > _LARGEST_DIRECT or (dtype.kind == "u" and least < 0):
            return None
        if spare_groups and most - least < _SHORT_SPAN:
            return range(least, most + 1)
        if most - least > self._rows // 2:
            return None
        seen = np.zeros(most - least + 1, bool)
        step = max(1, self._rows // (len(seen) * (1 if spare_groups else 16) + 256))
        for chunk in chunks:
            seen[chunk.memory[::step].astype(np.int64) - least] = True
        return (
            range(least, most + 1) if np.count_nonzero(seen) << spare_groups >= len(seen) else None
        )

    def _hashed_keys(self) -> Array:
        keeps_numbers = self.column.integer_type is None and self._rows <= _KEPT_ROWS
        self._table = KeyTable(self.column, keeps_numbers=keeps_numbers)
        self._numbers = dict(zip(map(id, self.column.chunks), self._table.numbers, strict=False))
        return self._table.keys()

    def _labels(self) -> Array:
        """The label of each key."""
        if self.column.dictionary is None or not len(self.keys):
            return self.column.name(self.keys) if self.column.name else self.keys
        dictionary = _Keyed(self.column.dictionary)
        (chunk,) = dictionary.column.chunks
        numbers = dictionary._numbers_of(chunk, slice(0, chunk.rows))
        return named_by(dictionary.labels.take, numbers[self.keys] - 1)

    @property
    def is_in_order(self) -> bool:
        """Whether its labels are distinct integers that rise."""
        return self._span is not None and self.labels is self.keys

    def assign(self, groups: Array, missing: int) -> None:
        """Take the group of each key, and that of a null."""
        self._by_number = np.empty(1 + len(groups), np.int32)
        self._by_number[0], self._by_number[1:] = missing, groups
        self._direct, keys = None, self.keys
        if self._span is not None:
            self._direct = self._by_number[1:], self._span.start
        elif self.column.integer_type is not None and len(keys):
            least, most = int(keys.min()), int(keys.max())
            # Integers that lie close together index a table themselves, and need no second hash.
            if most - least < 16 * len(keys) + 1024 and max(-least, most) <= _LARGEST_DIRECT:
                table = np.full(most - least + 1, missing, np.int32)
                table[keys.astype(np.int64) - least] = groups
                self._direct = table, least

    def window_rows(self, chunk: Chunk) -> int:
        return _DIRECT_WINDOW_ROWS if self._direct and not chunk.is_nullable else _WINDOW_ROWS

    def codes(self, chunk: Chunk, rows: slice) -> RowCodes:
        if self._direct and not chunk.is_nullable:
            return RowCodes(chunk.memory[rows], *self._direct)
        return RowCodes(self._numbers_of(chunk, rows), self._by_number)

    def _numbers_of(self, chunk: Chunk, rows: slice) -> Array:
        if self._numbers:
            return self._numbers[id(chunk)][rows]
        return self._table.numbers_of(chunk, rows)


def _bounds(chunks: list[Chunk], dtype: np.dtype[Any]) -> tuple[int, int]:
    """The least and the greatest of some integers."""
    bounds = np.array([2**63 - 1, -(2**63)])
    for chunk in chunks:
        given = SpanParameters(chunk.keys, bounds, chunk.rows, _SPAN_ROWS)
        task = Span(dtype.itemsize, dtype.kind == "i", chunk.keys.step == dtype.itemsize)
        run_task(task, -(-chunk.rows // _SPAN_ROWS), given)
    return bounds.item(0), bounds.item(1)


class Numbering:
    """Groups are numbered in sorted order, and rows without a label come after the last."""

    @classmethod
    def of(cls, job: Job) -> Numbering:
        return cls(job.groups, job.shape[ROW], job.shape[MODEL] * job.shape[OUTPUT] <= _FEW_CELLS)

    def __init__(self, groups: Any, rows: int, spare_groups: bool = False) -> None:
        """With `spare_groups`, some groups may have no rows."""
        keys = as_keys(groups)
        columns, levels = _as_one_key(keys, rows)
        keyed = [_Keyed(each, spare_groups=spare_groups) for each in columns]
        if len(keyed) == 1 and keyed[0].is_in_order:
            distinct, numbers = keyed[0].labels.astype(np.int64), [np.arange(len(keyed[0].labels))]
        else:
            found, numbers = sorted_groups([each.labels for each in keyed])
            distinct = found.labels
        self.groups: Groups = Groups(distinct, False, levels, keys.names)
        self._windows: list[tuple[_Keyed, Chunk, int]] = []  # each with its first row in the chunk
        self.starts = [0]  # the first row of each window, and then the end
        for each, own_numbers in zip(keyed, numbers, strict=True):
            each.assign(own_numbers, missing=len(distinct))
            for chunk in each.column.chunks:
                for start in range(0, chunk.rows, step := each.window_rows(chunk)):
                    self._windows.append((each, chunk, start))
                    self.starts.append(self.starts[-1] + min(step, chunk.rows - start))
        self._held: dict[tuple[int, int], RowCodes] = {}

    def in_one_piece(self) -> RowCodes | None:
        """The codes of all the rows, if they lie together."""
        return self._codes(0, 0, self.starts[1]) if len(self._windows) == 1 else None

    def of_rows(self, rows: slice) -> Iterator[tuple[slice, RowCodes]]:
        """Parts of a range of rows, counted from its start, each with its codes."""
        start = rows.start
        while start < rows.stop:
            number = bisect.bisect_right(self.starts, start) - 1
            stop = min(rows.stop, self.starts[number + 1])
            yield slice(start - rows.start, stop - rows.start), self._codes(number, start, stop)
            start = stop

    def _codes(self, number: int, start: int, stop: int) -> RowCodes:
        """The last are kept, because the next model wants the same."""
        if (start, stop) not in self._held:
            keyed, chunk, first = self._windows[number]
            origin = first - self.starts[number]
            self._held.clear()
            self._held[start, stop] = keyed.codes(chunk, slice(origin + start, origin + stop))
        return self._held[start, stop]

    def of_all_rows(self) -> Array:
        groups = np.empty(self.starts[-1], np.int32)
        for rows in itertools.starmap(slice, itertools.pairwise(self.starts)):
            write_digits(groups[rows], self.digit(rows))
        return groups

    def digit(self, rows: slice) -> tuple[Coding, Digit]:
        """For rows that lie in one window."""
        ((_, own),) = self.of_rows(rows)
        coding, codes = own.for_kernel()
        return coding, Digit(codes, len(self.groups.labels))

    def rows_without_label(self) -> Iterator[Array]:
        for rows, (codes, table, least) in self.of_rows(slice(0, self.starts[-1])):
            groups = table[codes.astype(np.intp) - least]
            yield rows.start + np.flatnonzero(groups == len(self.groups.labels))


def _as_one_key(keys: KeyColumns, rows: int) -> tuple[list[Column], tuple[Array, ...]]:
    """A label for each row, which is missing if any of its keys is; and the keys' levels."""
    if len(keys.columns) == 1:
        return as_columns(keys.columns[0], rows), ()
    numberings = [Numbering(each, rows, spare_groups=True) for each in keys.columns]
    levels = tuple(each.groups.labels for each in numberings)
    is_small = math.prod(len(each) + 1 for each in levels) < 2**31
    if is_small and (labels := _numbers_without_gaps(numberings, rows)) is not None:
        (column,) = as_columns(labels, rows)
        return [column._replace(bounds=(0, math.prod(map(len, levels)) - 1))], levels
    digits = [each.of_all_rows() for each in numberings]
    gaps = [x == len(y) for x, y in zip(digits, levels, strict=True) if x.max(initial=0) == len(y)]
    labels = number_of(digits, levels)
    return as_columns(
        np.ma.array(labels, mask=np.any(gaps, axis=0)) if gaps else labels, rows
    ), levels


def _numbers_without_gaps(numberings: list[Numbering], rows: int) -> Array | None:
    """`number_of` the keys' groups, in one pass for two keys. None if a row lacks a label."""
    (first, second, *others), numbers = numberings, np.empty(rows, np.int32)
    for start, stop in itertools.pairwise(sorted({*first.starts, *second.starts})):
        span = slice(start, stop)
        if write_digits(numbers[span], first.digit(span), second.digit(span)):
            return None
    for each in others:
        for span in itertools.starmap(slice, itertools.pairwise(each.starts)):
            so_far = OWN_GROUPS, Digit(Codes(numbers[span], 0), base=2**31)
            if write_digits(numbers[span], so_far, each.digit(span)):
                return None
    return numbers
