"""R² of a moving window, at a cost for each row that does not depend on the window.

Rows are cut into short chunks. The windows that end in one chunk all hold the same whole chunks
before it, their core, and differ only in a few rows at either edge:

    | left edge | core: whole chunks | right edge |

The core's state is merged from those of its chunks, by van Herk's method. The edges are summed
about the core's mean, from the core outwards. So every sum holds rows of its own window alone,
and nothing is ever subtracted.

Each lane of a vector works through its own segment of the rows of one cell.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.numba_internals import View
from .._codegen.simd import DOUBLE, Value, Variable, loop, when, where
from .._core.one_cell import add_range
from .._core.reading import ROW, Position, address_in, readers_of
from .._core.shifts import first_shifts, with_block
from .._core.state import (
    TracedFormulas,
    TracedState,
    Wide,
    Wides,
    choose,
    empty_state,
    from_words,
    merge,
    to_words,
)
from .._core.sums import RowValues, add_rows, block_state, cancels, combiner, new_run, sum_names
from .._core.table import LEAN, SMALLEST_TRUSTED
from .._core.tasks import BAD_WEIGHT, NOT_FINITE, UNDERFLOW, Views, flag_if
from .._core.variant import Inputs, Variant

LANES = 4
LONGEST_CHUNK = 32  # An edge is under two chunks long, which keeps its sums to 80 roundings.

_WORDS = 2 * len(LEAN)
_ROWS_AHEAD = 64


class WindowParameters(NamedTuple):
    chunk: Any  # rows in a chunk
    core: Any  # chunks in a core
    left: Any  # rows in the longest left edge
    min_rows: Any
    first_row: Any  # to be scored
    segments: Any
    segment_rows: Any
    starts: Any  # of an expanding window: the state before each segment, as (words, all lanes)


class _Vectors:
    """Scratch memory: numbered rows of `width` vectors."""

    def __init__(self, address: Value, width: int) -> None:
        self._address, self._width = address, width

    @classmethod
    def on_stack(cls, rows: int, width: int) -> _Vectors:
        return cls(simd.stack_words(rows * width * LANES), width)

    def place(self, row: Value, column: int) -> Value:
        return self._address + (row * self._width + column) * (8 * LANES)

    def __getitem__(self, row: Value) -> list[Value]:
        return [simd.load(self.place(row, each), lanes=LANES) for each in range(self._width)]

    def __setitem__(self, row: Value, vectors: Sequence[Value]) -> None:
        for column, vector in enumerate(vectors):
            simd.store(self.place(row, column), vector)


class _Core:
    """The state of the last `length` chunks, for three merges a chunk at any length.

    Chunks come in rounds of `length`. The core is the tail of the last round, for which each
    slot holds the state from its chunk on, merged with the head of this round.
    """

    def __init__(self, memory: Value, length: Value) -> None:
        self._slots, self._length = _Vectors(memory, _WORDS), length
        self._position, self._head = Variable(simd.index(0)), Wides(empty_state(LEAN, LANES))

    def get(self) -> TracedState:
        state = Wides(from_words(LEAN, self._slots[self._position.get()]))
        with when(self._position.get() > 0):
            state.set(merge(state.get(), self._head.get()))
        return state.get()

    def set_last(self, lane: Value, state: TracedState) -> None:
        """Fill the last slot of the first round in advance, for one lane."""
        for column, word in enumerate(to_words(state)):
            simd.store(self._slots.place(self._length - 1, column) + 8 * lane, word)

    def add(self, chunk: TracedState, number: Value) -> None:
        """The chunks of the first round are numbered up to -1."""
        position, slots = self._position.get(), self._slots
        slots[position] = to_words(chunk)
        self._position.set(position + 1)
        with when((position + 1 < self._length) & (number >= 0)):
            self._head.set(merge(self._head.get(), chunk))
        with when((position + 1).equals(self._length) | number.equals(-1)):
            for back in loop(1, self._length):
                slot = self._length - 1 - back
                slots[slot] = to_words(
                    merge(from_words(LEAN, slots[slot]), from_words(LEAN, slots[slot + 1]))
                )
            self._position.set(simd.index(0))
            self._head.set(empty_state(LEAN, LANES))


class _AllSoFar(Wides):
    """The core of an expanding window."""

    def add(self, chunk: TracedState, number: Value) -> None:
        self.set(merge(self.get(), chunk))


def _words(value: Wide) -> list[Value]:
    return [word for word in value if word is not None]


class _Edges:
    """The rows of both edges, left then right, decoded once and laid side by side."""

    def __init__(self, variant: Variant, views: Views, lanes: list[Position]) -> None:
        self._variant = variant
        self._inputs = readers_of(variant, views).present
        self._lanes = lanes
        self._last_row = views.pred.shape[2] - 1
        self._widths = [1 + each.encoding.is_wide for each in self._inputs]
        self._rows = _Vectors.on_stack(3 * LONGEST_CHUNK + LANES, 1 + sum(self._widths))
        self._first_rows = simd.pack([lane.row.cast("sitofp", DOUBLE) for lane in lanes])
        self.names = list(dict.fromkeys([*sum_names(variant), "count"]))

    def fetch(self, start: Value, stop: Value, offset: Value) -> None:
        """Fill a range, and up to three rows more, from `offset` rows after each lane's first."""
        ends = self._lanes[0].row + offset, self._lanes[-1].row + offset + (stop - start)
        is_inside = (ends[0] >= 0) & (ends[1] + LANES <= self._last_row)

        def keep(number: Value, words: Sequence[Value]) -> None:
            step = (offset + number - start).cast("sitofp", DOUBLE)
            self._rows[number] = [self._first_rows + step, *words]

        with simd.seldom(~is_inside) as (rarely, usually):
            with rarely:
                for number in loop(start, stop):
                    rows = (lane.row + offset + number - start for lane in self._lanes)
                    rows = (simd.minimum(simd.maximum(row, 0), self._last_row) for row in rows)
                    places = [x._replace(row=row) for x, row in zip(self._lanes, rows, strict=True)]
                    keep(number, [w for each in self._inputs for w in _words(each.gather(places))])
            with usually:
                for number in loop(start, stop, LANES):
                    runs = [self._read_run(lane, offset + number - start) for lane in self._lanes]
                    columns = map(simd.transposed, zip(*runs, strict=True))
                    for step, words in enumerate(zip(*columns, strict=True)):
                        keep(number + step, words)

    def _read_run(self, lane: Position, offset: Value) -> list[Value]:
        """Each word of each input, for a vector of consecutive rows."""
        for each in self._inputs:
            simd.prefetch(each.address(lane._replace(row=lane.row + offset + _ROWS_AHEAD)))
        return [w for each in self._inputs for w in _words(each.read(lane, ROW, LANES, offset))]

    def __getitem__(self, number: Value) -> RowValues:
        words = iter(self._rows[number])
        exists = next(words) >= 0
        vectors = [Wide(*(next(words) for _ in range(width))) for width in self._widths]
        return RowValues.of(Inputs(*vectors), exists)

    def existing(self, number: Value) -> RowValues:
        return self[number]._replace(in_range=None)

    def added_to(self, state: TracedState, start: Value, stop: Value) -> TracedState:
        def take_sums(shifts: Mapping[str, Wide]) -> dict[str, Value]:
            sums = new_run(self.names, LANES)
            for number in loop(start, stop):
                add_rows(self._variant, sums, shifts, self[number])
            return {name: each.get() for name, each in sums.items()}

        shifts = first_shifts(self._variant, state, self.__getitem__, start, stop)
        return with_block(self._variant, state, shifts, take_sums, state["count"].high)


class Windows(NamedTuple):
    """Write to `after` the R² of the window that ends at each row."""

    variant: Variant
    expanding: bool
    force_finite: bool

    def working_bytes(self, given: WindowParameters, views: Views) -> Value:
        return (simd.minimum(given.core, given.segment_rows // given.chunk) + 1) * (
            8 * LANES * _WORDS
        )

    def run(self, unit: Value, given: WindowParameters, views: Views, memory: Value) -> Value:
        outers, cells, _ = views.after.shape
        count = given.segments * outers * cells

        def lane_at(lane: Value | int) -> tuple[Value, Position]:
            number = simd.minimum(unit * LANES + lane, count - 1)
            row = given.first_row + number // (cells * outers) * given.segment_rows
            return number, Position(number // cells % outers, number % cells, row)

        numbers, lanes = map(list, zip(*map(lane_at, range(LANES)), strict=True))
        if self.expanding:
            addresses = [
                [given.starts + 8 * (word * count + x) for x in numbers] for word in range(_WORDS)
            ]
            words = [simd.pack([simd.load(each) for each in row]) for row in addresses]
            return self._sweep(
                given, views, lanes, _AllSoFar(from_words(LEAN, words)), simd.index(0)
            )

        # Of the first core, only so many chunks leave before the segment ends. The rest stay.
        leaving = simd.minimum(given.core, given.segment_rows // given.chunk)
        core = _Core(memory, leaving + (leaving < given.core).cast("zext", simd.INDEX))
        for lane in loop(0, where(leaving < given.core, simd.index(LANES), 0)):
            _, end = lane_at(lane)
            first = end._replace(
                row=simd.maximum(end.row - (given.core - leaving) * given.chunk, 0)
            )
            inputs, empty = readers_of(self.variant, views), empty_state(LEAN)
            core.set_last(lane, add_range(self.variant, empty, inputs, first, end.row))
        return self._sweep(given, views, lanes, core, leaving)

    def _sweep(
        self,
        given: WindowParameters,
        views: Views,
        lanes: list[Position],
        core: _Core | _AllSoFar,
        leaving: Value,
    ) -> Value:
        edges, flags = _Edges(self.variant, views, lanes), Variable(simd.index(0))
        # The chunks before a segment only fill its first core.
        for number in loop(0 - leaving, given.segment_rows // given.chunk):
            first = where(number < 0, number + leaving - given.core, number) * given.chunk
            left_start, stop = (
                first - given.core * given.chunk - given.left,
                given.left + given.chunk,
            )
            with when(number >= 0):
                edges.fetch(simd.index(0), given.left, left_start)
            edges.fetch(given.left, stop, first)
            with when(number >= 0):
                ends = [lane._replace(row=lane.row + first) for lane in lanes]
                scores, state = _Vectors.on_stack(LONGEST_CHUNK + LANES, 1), core.get()
                is_ordinary = Variable(lanes[0].row + left_start >= 0)
                with when(is_ordinary.get()):
                    is_ordinary.set(self._score_ordinary(given, edges, state, scores))
                with when(~is_ordinary.get()):
                    exist = [views.after.shape[ROW] - end.row for end in ends]
                    self._score_any(given, edges, state, scores, simd.pack(exist), flags)
                _write(scores, given.chunk, views.after, ends)
            core.add(edges.added_to(empty_state(LEAN, LANES), given.left, stop), number)
        return flags.get()

    def _score_ordinary(
        self, given: WindowParameters, edges: _Edges, core: TracedState, scores: _Vectors
    ) -> Value:
        """Score the windows that end in one chunk, and return whether none needs more care."""
        variant = self.variant._replace(careful=False)
        needed = given.min_rows.cast("sitofp", DOUBLE)
        is_ordinary = Variable(core["count"].high > 0)
        for step, totals, window in _windows(variant, given, edges.existing, core):
            sse, sst = window["squared_error"].high, window["true_squares"].high
            is_plain = (sst >= SMALLEST_TRUSTED) & (sse + sst + window["weight"].high < math.inf)
            is_plain &= ~cancels(totals, window, "true") & (window["count"].high >= needed)
            is_ordinary.set(is_ordinary.get() & is_plain)
            scores[step] = [1 - TracedFormulas(window).unexplained(sst, force_finite=False)]
        return ~simd.any_lane(~is_ordinary.get())

    def _score_any(
        self,
        given: WindowParameters,
        edges: _Edges,
        core: TracedState,
        scores: _Vectors,
        rows_left: Value,
        flags: Variable,
    ) -> None:
        needed = given.min_rows.cast("sitofp", DOUBLE)
        for step, totals, window in _windows(self.variant, given, edges.__getitem__, core, "count"):
            is_wanted = totals["count"] >= needed
            is_lost = cancels(totals, window, "true") & is_wanted
            is_lost |= core["count"].high.equals(0) & (totals["count"] > 0)  # It had no mean.

            state = Wides({name: Wide(each.high) for name, each in window.items()})
            with when(simd.any_lane(is_lost)):
                exact = edges.added_to(core, simd.minimum(step, given.left), given.left + step + 1)
                state.set({name: choose(is_lost, exact[name], x) for name, x in window.items()})
            exists = rows_left > step
            scores[step] = [scored(state.get(), self.force_finite, is_wanted, exists, flags)]


def _windows(
    variant: Variant,
    given: WindowParameters,
    edge_row: Callable[[Value], RowValues],
    core: TracedState,
    *more_sums: str,
) -> Iterator[tuple[Value, dict[str, Value], TracedState]]:
    """A `loop` over the windows that end in one chunk: the step, the sums and their state."""
    names = list(dict.fromkeys([*sum_names(variant), *more_sums]))
    shifts = {"true": core["true_mean"]}

    # The core is sums about its own mean. Each left edge adds its rows to those.
    sums = new_run(names, LANES)
    for name in sums.keys() & core.keys():
        sums[name].set(core[name].high)
    lefts = _Vectors.on_stack(2 * LONGEST_CHUNK + 1, len(names))
    lefts[given.left] = [each.get() for each in sums.values()]
    for back in loop(0, given.left):
        number = given.left - 1 - back
        add_rows(variant, sums, shifts, edge_row(number))
        lefts[number] = [each.get() for each in sums.values()]

    right = new_run(names, LANES)
    for step in loop(0, given.chunk):
        add_rows(variant, right, shifts, edge_row(given.left + step))
        start = simd.minimum(step, given.left)
        both = zip(names, lefts[start], right.values(), strict=True)
        totals = {name: combiner(name)(left, each.get()) for name, left, each in both}
        rows = core["count"].high + (given.left - start + step + 1).cast("sitofp", DOUBLE)
        yield step, totals, block_state(variant, totals, shifts, rows)


def _write(scores: _Vectors, count: Value, results: View, ends: list[Position]) -> None:
    is_plain = results.strides[ROW].equals(8) & (ends[-1].row + count <= results.shape[ROW])
    whole, nowhere = where(is_plain, count & -LANES, 0), simd.stack_words(1)
    for step in loop(0, whole, LANES):
        runs = simd.transposed([scores[step + each][0] for each in range(LANES)])
        for end, run in zip(ends, runs, strict=True):
            address = address_in(results, end) + 8 * step
            simd.prefetch(address + 8 * _ROWS_AHEAD)
            simd.store(address, run)
    for step in loop(whole, count):
        (vector,) = scores[step]
        for lane, end in enumerate(ends):
            address = address_in(results, end) + step * results.strides[ROW]
            simd.store(
                where(end.row + step < results.shape[ROW], address, nowhere), vector.lane(lane)
            )
        simd.prefetch(address + _ROWS_AHEAD * results.strides[ROW])


def scored(
    state: TracedState, force_finite: bool, is_wanted: Value, exists: Value, flags: Variable
) -> Value:
    """The R² of some windows, or NaN where it is not wanted. Those that exist may raise flags."""
    formulas = TracedFormulas(state)
    with when(simd.any_lane(~formulas.is_sound)):
        flags.set(
            flags.get()
            | flag_if(exists & ~formulas.is_finite, NOT_FINITE)
            | flag_if(exists & ~(formulas["weight"] < math.inf), BAD_WEIGHT)
            | flag_if(exists & is_wanted & formulas.is_finite & ~formulas.is_sound, UNDERFLOW)
        )
    return where(is_wanted, formulas.checked(formulas.r2(force_finite=force_finite)), math.nan)
