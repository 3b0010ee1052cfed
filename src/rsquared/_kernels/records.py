"""The running state of each group, kept in a table in memory."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import running, simd
from .simd import INDEX, Value
from .state import FULL_FIELDS, State, Wide
from .sums import Rows, combiner
from .variant import Variant

LANES = 4

_MEANS = ("true_mean", "pred_mean")


class Records(NamedTuple):
    """Running states, shaped `(segments, outers, vectors of cells, groups)`.

    What every row touches is kept apart from the rest, so that it alone fills the cache.
    """

    hot: Any
    cold: Any
    segments: Any
    outers: Any
    cells: Any
    groups: Any


def _flags(variant: Variant) -> list[str]:
    return [name for name in running.recent_names(variant) if name.endswith("_bits")]


def _sums(variant: Variant) -> list[str]:
    others = (*_flags(variant), "most_weight")
    return [name for name in running.recent_names(variant) if name not in others]


def _vectors(variant: Variant) -> list[list[str]]:
    """A core makes one store a cycle, so a lone cell's sums are added several at once."""
    sums = _sums(variant)
    runs = [sums[at : at + LANES] for at in range(0, len(sums), LANES)]
    return [names for names in (*runs, _flags(variant)) if names]


@functools.cache
def record_words(variant: Variant) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the hot and the cold words. Each is a vector, or a scalar for a lone cell."""

    def words(*fields: str) -> tuple[str, ...]:
        return tuple(f"{field}.{word}" for field in fields for word in Wide._fields)

    hot = (*words(*_MEANS), *_sums(variant), *_flags(variant), *running.COUNTERS)
    hot += ("most_weight",) if variant.drops_rows else ()
    return hot, words(*(field for field in FULL_FIELDS if field not in _MEANS))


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
        for base, names in zip(records[:2], record_words(variant), strict=True):
            address = (base + first * (size * len(names))) + group * (size * len(names))
            self._addresses |= {name: address + size * at for at, name in enumerate(names)}

    def _load(self, name: str) -> Value:
        if name in running.COUNTERS:
            return simd.load(self._addresses[name], INDEX)
        return simd.load(self._addresses[name], lanes=self._lanes)

    def prefetch(self) -> None:
        for name in record_words(self._variant)[0][:: 8 // max(1, self._lanes)]:
            simd.prefetch(self._addresses[name])

    def settled(self) -> State:
        return {f: Wide(self._load(f"{f}.high"), self._load(f"{f}.low")) for f in FULL_FIELDS}

    def set_settled(self, state: State) -> None:
        for field, wide in state.items():
            for word, value in wide._asdict().items():
                simd.store(self._addresses[f"{field}.{word}"], value)

    def recent(self) -> dict[str, Value]:
        return {name: self._load(name) for name in running.empty_run(self._variant)}

    def set_recent(self, sums: Mapping[str, Value]) -> None:
        for name, value in sums.items():
            simd.store(self._addresses[name], value)

    def advance(self, shifts: Mapping[str, Wide], rows: Rows) -> None:
        if self._lanes:
            sums = {name: x for name, x in self.recent().items() if not name.startswith("most_")}
            self.set_recent(running.with_row(self._variant, sums, shifts, rows))
            return
        terms = running.terms(self._variant, shifts, rows)
        for names in _vectors(self._variant):
            self.add_from(names[0], simd.pack([terms[name] for name in names]))
        self.step(simd.index(1))

    def step(self, steps: Value) -> None:
        self.set_recent({"steps": self._load("steps") + steps})

    def words_from(self, name: str, count: int = LANES) -> Value:
        """Of a lone cell, as a vector."""
        return simd.load(self._addresses[name], lanes=count)

    def add_from(self, name: str, terms: Value) -> None:
        simd.store(self._addresses[name], combiner(name)(self.words_from(name, terms.lanes), terms))


def push_four(
    variant: Variant, records: list[Record], rows: Rows, one_by_one: Callable[[], None]
) -> None:
    """Push four rows of a lone cell, which lie in the lanes. Their groups may be the same.

    One at a time, each row's long chain of scalar steps would keep the next from starting. The
    bits are the same either way.
    """
    means = simd.transposed([each.words_from("true_mean.high") for each in records])
    terms = running.terms(variant, {"true": Wide(*means[:2]), "pred": Wide(*means[2:])}, rows)
    counts = simd.truth(True, LANES) if rows.weight is None else rows.weight.differs(0)
    steps = [counts.lane(lane).cast("zext", INDEX) for lane in range(LANES)]
    is_spent = simd.truth(False)
    for lane, record in enumerate(records):
        record.step(steps[lane])
        # Room for five of the heaviest row is room for all four, however their sum is rounded.
        added = {name: each.lane(lane) * (LANES + 1) for name, each in terms.items()}
        is_spent |= running.is_spent(variant, record.recent(), added | {"steps": simd.index(0)})

    with simd.seldom(is_spent) as (rarely, usually):
        with rarely:
            for record, step in zip(records, steps, strict=True):
                record.step(0 - step)
            one_by_one()
        with usually:
            for names in _vectors(variant):
                columns = simd.transposed([terms[name] for name in (names * LANES)[:LANES]])
                for record, column in zip(records, columns, strict=True):
                    record.add_from(names[0], column.pick(range(len(names))))
