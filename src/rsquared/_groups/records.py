"""The running state of each group, kept in a table in memory."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import INDEX, Value, Variable, loop, when
from .._core import running, state
from .._core.state import TracedState, Wide, Wides
from .._core.sums import RowValues, combiner
from .._core.table import SUMS
from .._core.tasks import NOT_FINITE, Views, flag_if
from .._core.variant import Variant

LANES = 4


class Records(NamedTuple):
    """Running states, shaped `(segments, outers, vectors of cells, groups)`.

    What every row touches is kept apart from the rest, so that it alone fills the cache.
    """

    address: Any
    hot_bytes: Any  # The rest follows.
    segments: Any
    outers: Any
    cells: Any
    groups: Any


def has_runs(variant: Variant) -> bool:
    """Without the target's sums there is no mean to settle, and each row is added for good."""
    return "count" in variant.fields


@functools.cache
def record_words(variant: Variant) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the hot and the cold words. Each is a vector, or a scalar for a lone cell.

    The hot words of R² alone fill one cache line, as does a vector of SSE alone.
    """

    def words(are_means: bool) -> tuple[str, ...]:
        fields = (x for x in variant.fields if (SUMS[x].kind == "mean") == are_means)
        return tuple(f"{field}.{word}" for field in fields for word in Wide._fields)

    if not has_runs(variant):
        return words(False), ()
    return (*words(True), *running.recent_names(variant), "room"), (*words(False), "most_steps")


def vector_count(cells: Any, lanes: int) -> Any:
    return (cells + (lanes - 1)) // lanes if lanes else cells


def segment_rows(rows: Any, segment: Any, segments: Any) -> tuple[Any, Any]:
    return rows * segment // segments, rows * (segment + 1) // segments


class Record:
    """One `running.Running` in the records."""

    def __init__(
        self, variant: Variant, lanes: int, records: Records, first: Value, group: Value | int = 0
    ) -> None:
        """`first` is the number of the record of group 0."""
        self._variant, self._lanes = variant, lanes
        self._addresses: dict[str, Value] = {}
        size = 8 * max(1, lanes)
        bases = records.address, records.address + records.hot_bytes
        for base, names in zip(bases, record_words(variant), strict=True):
            address = (base + first * (size * len(names))) + group * (size * len(names))
            self._addresses |= {name: address + size * at for at, name in enumerate(names)}

    def _load(self, name: str) -> Value:
        return simd.load(self._addresses[name], lanes=self._lanes)

    def room(self) -> Value:
        return simd.load(self._addresses["room"], INDEX)

    def prefetch(self) -> None:
        for name in record_words(self._variant)[0][:: 8 // max(1, self._lanes)]:
            simd.prefetch(self._addresses[name])

    def settled(self) -> TracedState:
        return {
            f: Wide(self._load(f"{f}.high"), self._load(f"{f}.low")) for f in self._variant.fields
        }

    def set_settled(self, state: TracedState) -> None:
        for field, wide in state.items():
            for word, value in wide._asdict().items():
                simd.store(self._addresses[f"{field}.{word}"], value)

    def recent(self) -> dict[str, Value]:
        most = simd.load(self._addresses["most_steps"], INDEX)
        sums = {name: self._load(name) for name in running.recent_names(self._variant)}
        return sums | {"steps": most - self.room(), "most_steps": most}

    def set_recent(self, sums: Mapping[str, Value]) -> None:
        for name, value in {**sums, "room": sums["most_steps"] - sums["steps"]}.items():
            if name != "steps":
                simd.store(self._addresses[name], value)

    def advance(self, shifts: Mapping[str, Wide], rows: RowValues) -> None:
        terms = running.terms(self._variant, shifts, rows)
        for combine, alike in itertools.groupby(terms, combiner):
            names = list(alike)
            # A core makes few stores a cycle, so a lone cell's sums are added several at once.
            while count := min(len(names), 1 if self._lanes else LANES if len(names) > 3 else 2):
                run, names = names[:count], names[count:]
                added = simd.pack([terms[each] for each in run]) if count > 1 else terms[run[0]]
                address = self._addresses[run[0]]
                simd.store(address, combine(simd.load(address, lanes=added.lanes), added))
        simd.store(self._addresses["room"], self.room() - 1)

    def add_for_good(self, rows: RowValues) -> None:
        held, new = self.settled(), running.alone(self._variant, rows)
        self.set_settled(
            {
                field: total.loosely_plus(Wide(new[field].high))
                if SUMS[field].kind == "total"
                else total._replace(high=simd.maximum(total.high, new[field].high))
                for field, total in held.items()
            }
        )

    def total(self) -> TracedState:
        return running.total(self._variant, self) if has_runs(self._variant) else self.settled()


class FinishParameters(NamedTuple):
    records: Records
    unit_records: Any
    adds: Any  # 1 to add to what the states hold, or 0 to overwrite it
    states: Any  # the address of an array shaped (words, groups, outers, cells), and its strides
    word_stride: Any
    group_stride: Any
    outer_stride: Any
    cell_stride: Any


class Finish(NamedTuple):
    """Merge the records of every segment into the states. A unit is a range of records."""

    variant: Variant
    lanes: int

    def run(self, unit: Value, given: FinishParameters, views: Views, memory: Value) -> Value:
        records, lanes, fields = given.records, self.lanes, self.variant.fields
        vectors = vector_count(records.cells, lanes)
        each_segment = records.outers * vectors * records.groups
        start, flags = unit * given.unit_records, Variable(simd.index(0))
        for number in loop(start, simd.minimum(start + given.unit_records, each_segment)):
            rest, group = number // records.groups, number % records.groups
            first = given.states + group * given.group_stride + rest // vectors * given.outer_stride
            cells = [rest % vectors * max(1, lanes) + lane for lane in range(max(1, lanes))]
            places = [first + simd.minimum(x, records.cells - 1) * given.cell_stride for x in cells]
            offsets = [given.word_stride * word for word in range(2 * len(fields))]
            total = Wides(state.empty_state(fields, lanes))
            with when(given.adds > 0):
                loaded = [[simd.load(place + offset) for place in places] for offset in offsets]
                total.set(
                    state.from_words(fields, [simd.pack(x) if lanes else x[0] for x in loaded])
                )

            for segment in loop(0, records.segments):
                record = Record(self.variant, lanes, records, segment * each_segment + number)
                total.set(state.merge_if_any(total.get(), record.total()))

            for offset, word in zip(offsets, state.to_words(total.get()), strict=True):
                for lane, place in enumerate(places):
                    simd.store(place + offset, word.lane(lane) if lanes else word)
            flags.set(flags.get() | flag_if(~state.is_finite(total.get()), NOT_FINITE))
        return flags.get()
