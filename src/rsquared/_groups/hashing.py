"""Number the distinct keys of a column, in a hash table that all threads share.

Threads look keys up without a lock, and take one only to add a key. The numbers depend on timing,
so nothing may depend on their order.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from llvmlite import ir

from .._codegen import simd, system
from .._codegen.compiling import compile_kernel
from .._codegen.numba_internals import View
from .._codegen.simd import INDEX, Value, Variable, load_unsigned, loop, when, where
from .._core.tasks import Views

# The words of a table's header.
KEY_COUNT, LOCK, GAVE_UP = range(3)
# At a quarter full, only a hash that has gone wrong probes this far.
_MOST_PROBES = 256
_ROWS_AHEAD = 16
SPAN_LANES = 16


class Keys(NamedTuple):
    """Where one chunk of keys lies."""

    data: Any
    step: Any  # the stride of fixed keys, or the address of Arrow's offsets or of its buffers
    size: Any  # of fixed keys
    validity: Any  # the address of a bit for each key, or 0
    first: Any  # the position of the first key in all of those


class HashTable(NamedTuple):
    header: Any
    slots: Any  # each holds a key's number plus one, and then its marks
    shift: Any  # from a hash to a slot
    multiplier: Any
    entries: Any  # the address and the length of each key
    capacity: Any


class HashParameters(NamedTuple):
    keys: Keys
    table: HashTable
    rows: Any
    unit_rows: Any


class Hash(NamedTuple):
    """Add a chunk's keys to the table. It may write each one's number plus one, or 0 for a null."""

    storage: Literal["fixed", "offsets", "views"]
    width: int  # of a fixed key that fits a word, or of an offset; else 0
    nullable: bool
    writes: int  # the bytes of each number, or 0
    far: bool = False  # the table overflows the nearer caches
    adds: bool = True  # or else a key that the table lacks counts as a null

    @property
    def is_word(self) -> bool:
        return self.storage == "fixed" and self.width > 0

    @property
    def slot_words(self) -> int:
        return 2 if self.is_word else 4

    def run(self, unit: Value, given: HashParameters, views: Views, memory: Value) -> None:
        keys, table = given.keys, given.table
        start = unit * given.unit_rows
        stopped = Variable(simd.load(table.header + 8 * GAVE_UP, INDEX).differs(0))
        for row in loop(start, simd.minimum(start + given.unit_rows, given.rows), until=stopped):
            position, number = keys.first + row, Variable(simd.index(0))
            if self.far:
                upcoming = keys.first + simd.minimum(row + _ROWS_AHEAD, given.rows - 1)
                with when(self._is_valid(keys, upcoming)):
                    _, slot = self._marks_and_slot(table, *self._key(keys, upcoming))
                    simd.prefetch(table.slots + slot * (8 * self.slot_words))
            with when(self._is_valid(keys, position)):
                number.set(self._find(table, *self._key(keys, position), stopped))
            if self.writes:
                narrow = number.get().cast("trunc", ir.IntType(8 * self.writes))
                simd.store(views.after.address + self.writes * row, narrow)

    def _is_valid(self, keys: Keys, position: Value) -> Value:
        if not self.nullable:
            return simd.truth(True)
        return (load_unsigned(keys.validity + (position >> 3), 1) >> (position & 7) & 1).differs(0)

    def _key(self, keys: Keys, position: Value) -> tuple[Value, Value]:
        """The address and the length of a key."""
        if self.storage == "fixed":
            address = keys.data + position * keys.step
            simd.prefetch(address + 2048)
            return address, simd.index(self.width) if self.width else keys.size
        if self.storage == "offsets":
            start, stop = (
                load_unsigned(keys.step + (position + n) * self.width, self.width) for n in (0, 1)
            )
            return keys.data + start, stop - start
        view = keys.data + position * 16
        length, address = load_unsigned(view, 4), Variable(view + 4)
        with when(length > 12):
            buffer = simd.load(keys.step + 8 * load_unsigned(view + 8, 4), INDEX)
            address.set(buffer + load_unsigned(view + 12, 4))
        return address.get(), length

    def _marks_and_slot(
        self, table: HashTable, address: Value, length: Value
    ) -> tuple[list[Value], Value]:
        if self.is_word:
            word = load_unsigned(address, self.width)
            return [word], (word * table.multiplier) >> table.shift
        marks = [*_ends(address, length, self.storage == "views"), length]
        return marks, _digest(marks, address, table.multiplier) >> table.shift

    def _find(self, table: HashTable, address: Value, length: Value, stopped: Variable) -> Value:
        marks, home = self._marks_and_slot(table, address, length)
        size, last = 8 * self.slot_words, simd.index(-1) >> table.shift
        number, found = Variable(simd.index(0)), Variable(simd.truth(False))

        def look(position: Value) -> tuple[Value, Value]:
            slot = table.slots + position * size
            number.set(system.atomic_read(slot))
            is_same = number.get().differs(0)
            for word, mark in enumerate(marks, start=1):
                is_same &= simd.load(slot + 8 * word, INDEX).equals(mark)
            found.set(is_same)
            if not self.is_word:
                with when(is_same & (length > 16)):
                    other = simd.load(table.entries + 16 * (number.get() - 1), INDEX)
                    found.set(_same_middle(address, other, length))
            return slot, number.get().equals(0)

        position = Variable(home)
        look(position.get())
        with simd.seldom(~found.get()) as (rarely, usually):
            with rarely:
                ended = Variable(simd.truth(False))
                for _ in loop(0, _MOST_PROBES, until=ended):
                    slot, is_free = look(position.get())
                    ended.set(found.get() if self.adds else found.get() | is_free)
                    with when(is_free & self.adds):
                        _add(table, slot, marks, address, length)  # and then look there again
                    position.set(where(is_free, position.get(), (position.get() + 1) & last))
                with when(~found.get() & self.adds):
                    system.atomic("xchg", table.header + 8 * GAVE_UP, simd.index(1))
                    stopped.set(simd.truth(True))
            with usually:
                pass
        return where(found.get(), number.get(), 0)


class SpanParameters(NamedTuple):
    keys: Keys
    bounds: Any  # the address of the least and the greatest key so far
    rows: Any
    unit_rows: Any


class Span(NamedTuple):
    """Find the least and the greatest of a chunk's integers, of which there is a vector or more."""

    width: int
    signed: bool
    are_adjacent: bool

    def run(self, unit: Value, given: SpanParameters, views: Views, memory: Value) -> None:
        keys, start, bits = given.keys, unit * given.unit_rows, 8 * self.width
        # Vectors are compared as signed. A uint64 past that range shows as negative.
        bias = 0 if self.signed or bits == 64 else 2 ** (bits - 1)

        def read(row: Value) -> Value:
            address = (
                keys.data + (keys.first + simd.minimum(row, given.rows - SPAN_LANES)) * keys.step
            )
            for line in range(0, SPAN_LANES * self.width, 64):
                simd.prefetch(address + 4096 + line)
            if self.are_adjacent:
                return simd.load(address, ir.IntType(bits), SPAN_LANES) - bias
            apart = (address + each * keys.step for each in range(SPAN_LANES))
            return simd.pack([simd.load(each, ir.IntType(bits)) for each in apart]) - bias

        least, most = Variable(first := read(start)), Variable(first)
        for row in loop(start, simd.minimum(start + given.unit_rows, given.rows), SPAN_LANES):
            least.set(simd.minimum(least.get(), vector := read(row)))
            most.set(simd.maximum(most.get(), vector))
        ends = (
            ("min", simd.fold(least.get(), simd.minimum)),
            ("max", simd.fold(most.get(), simd.maximum)),
        )
        for at, (operation, end) in enumerate(ends):
            system.atomic(operation, given.bounds + 8 * at, end.cast("sext", INDEX) + bias)


@functools.cache
def joining_kernel() -> Callable[[Any, Any], int]:
    """`kernel(entries, joined)` writes each key and a zero byte, and returns the bytes written.

    With None for `joined`, it only counts them.
    """
    return compile_kernel(_join).call


def _join(_: None, entries: View, joined: View) -> int:
    size: int = _join_all(entries, joined)
    return size


@simd.traced
def _join_all(entries: View, joined: View) -> Value:
    end, byte = Variable(simd.index(0)), ir.IntType(8)
    for number in loop(0, entries.shape[1]):
        address, length = (simd.load(entries.address + 16 * number + x, INDEX) for x in (0, 8))
        with when(joined.address.differs(0)):
            for at in loop(0, length):
                simd.store(joined.address + end.get() + at, simd.load(address + at, byte))
            simd.store(joined.address + end.get() + length, simd.constant(0, 0, byte))
        end.set(end.get() + length + 1)
    return end.get()


def _ends(address: Value, length: Value, is_view: bool) -> list[Value]:
    """Two words that, with its length, tell a key of up to 16 bytes from all others."""
    first, last = Variable(simd.index(0)), Variable(simd.index(0))

    def take(applies: Value, start: Value | int, size: int, last_size: int) -> None:
        with when(applies):
            first.set(load_unsigned(address, size))
            last.set(load_unsigned(address + start, last_size))

    if is_view:  # It holds a short key itself, padded with zeros, so short lengths need no branch.
        take(length <= 12, 8, 8, 4)
        take(length > 12, length - 8, 8, 8)
    else:
        take(length >= 8, length - 8, 8, 8)
        take((length >= 4) & (length < 8), length - 4, 4, 4)
        with when((length > 0) & (length < 4)):
            first.set(load_unsigned(address, 1) | load_unsigned(address + (length >> 1), 1) << 8)
            last.set(load_unsigned(address + length - 1, 1))
    return [first.get(), last.get()]


def _digest(marks: list[Value], address: Value, multiplier: Value) -> Value:
    def mixed(a: Value, b: Value) -> Value:
        a, b, wide = a ^ multiplier, b ^ (multiplier * multiplier), ir.IntType(128)
        product = a.cast("zext", wide) * b.cast("zext", wide)
        return product.cast("trunc", INDEX) ^ (product >> 64).cast("trunc", INDEX)

    first, last, length = marks
    digest = Variable(first)
    with simd.seldom(length > 16) as (rarely, usually):
        with rarely:
            for offset in loop(8, length - 8, 8):
                digest.set(mixed(digest.get(), load_unsigned(address + offset, 8)))
        with usually:
            pass
    return mixed(digest.get(), last + length)


def _same_middle(a: Value, b: Value, length: Value) -> Value:
    difference = Variable(simd.index(0))
    for offset in loop(8, length - 8, 8):
        difference.set(
            difference.get() | (load_unsigned(a + offset, 8) ^ load_unsigned(b + offset, 8))
        )
    return difference.get().equals(0)


def _add(table: HashTable, slot: Value, marks: list[Value], address: Value, length: Value) -> None:
    """Put a key in a slot, unless another thread has just done so or the table is full."""
    lock, is_mine = table.header + 8 * LOCK, Variable(simd.truth(False))
    for _ in loop(0, 2**62, until=is_mine):
        is_mine.set(system.atomic("xchg", lock, simd.index(1)).equals(0))
        with when(~is_mine.get()):
            system.give_way()
    count = simd.load(table.header + 8 * KEY_COUNT, INDEX)
    with when(system.atomic_read(slot).equals(0) & (count < table.capacity)):
        simd.store(table.header + 8 * KEY_COUNT, count + 1)
        simd.store(table.entries + 16 * count, address)
        simd.store(table.entries + 16 * count + 8, length)
        for word, mark in enumerate(marks, start=1):
            simd.store(slot + 8 * word, mark)
        system.atomic("xchg", slot, count + 1)
    system.atomic("xchg", lock, simd.index(0))
