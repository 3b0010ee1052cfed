"""The distinct keys of a column in a hash table, which grows until it holds them all."""

import itertools
import random

import numpy as np

from .._core.tasks import Views
from .._engine.team import aligned_zeros, run_task
from .._inputs.blocks import Array
from .codes import UNIT_ROWS
from .hashing import GAVE_UP, KEY_COUNT, Hash, HashParameters, HashTable
from .keys import Chunk, Column

_NEAR_KEYS = 2**14
_FIRST_SLOTS, _GROWTH, _SLOTS_PER_KEY = 2**13, 4, 4
# 2⁶⁴ over the golden ratio, as an int64. Under it, consecutive integers never share a slot.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64


class KeyTable:
    """Keys are numbered from 1, in no fixed order."""

    def __init__(self, column: Column, *, keeps_numbers: bool) -> None:
        self._column = column  # The table points into its memory.
        self.numbers: list[Array] = []  # if kept, for each chunk those of its rows' keys
        enough = 1 << (_SLOTS_PER_KEY * max(1, sum(x.rows for x in column.chunks))).bit_length()
        slots, multiplier = min(_FIRST_SLOTS, max(enough // 16, min(enough, 2**9))), _GOLDEN
        while not self._fill(slots, multiplier, keeps_numbers):
            if self._table.header[KEY_COUNT] == self._table.capacity:
                slots = min(slots * _GROWTH, enough)
            else:
                multiplier = random.SystemRandom().getrandbits(64) - 2**63 | 1

    def _fill(self, slots: int, multiplier: int, keeps_numbers: bool) -> bool:
        capacity, words = slots // _SLOTS_PER_KEY, Hash(*self._column.form, False, 0).slot_words
        memory, entries = aligned_zeros(slots * words), np.empty((capacity, 2), np.int64)
        shift = 65 - slots.bit_length()
        self._table = HashTable(np.zeros(3, np.int64), memory, shift, multiplier, entries, capacity)
        chunks = self._column.chunks
        self.numbers = [self._room_for(each.rows) for each in chunks if keeps_numbers]
        for chunk, own in itertools.zip_longest(chunks, self.numbers):
            self._visit(chunk, slice(0, chunk.rows), own, adds=True)
        return not self._table.header[GAVE_UP]

    def _room_for(self, rows: int) -> Array:
        return np.empty(rows, np.int16 if self._table.capacity < 2**15 else np.int32)

    def keys(self) -> Array:
        """In the order of their numbers."""
        return self._column.decode(self._table.entries[: self._table.header[KEY_COUNT]])

    def numbers_of(self, chunk: Chunk, rows: slice) -> Array:
        """For a chunk of the column's form. A null or an unknown key has the number 0."""
        numbers = self._room_for(rows.stop - rows.start)
        self._visit(chunk, rows, numbers, adds=False)
        return numbers

    def _visit(self, chunk: Chunk, rows: slice, numbers: Array | None, adds: bool) -> None:
        count, far = rows.stop - rows.start, self._table.capacity > _NEAR_KEYS
        keys = chunk.keys._replace(first=chunk.keys.first + rows.start)
        size = 0 if numbers is None else numbers.itemsize
        task = Hash(*self._column.form, chunk.is_nullable, size, far, adds)
        given = HashParameters(keys, self._table, count, UNIT_ROWS)
        run_task(task, -(-count // UNIT_ROWS), given, Views(after=numbers))
