"""Push each row to the running state of its group, and then turn those into plain states."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from llvmlite import ir

from . import running, simd, state
from .arguments import View
from .reading import Position
from .simd import INDEX, Value, Variable, loop
from .state import FULL_FIELDS, State, Wide, Wides
from .sums import Rows, combiner, new_run
from .sweep import inputs_of
from .tasks import flag_if
from .variant import Variant

LANES = 4
BAD_WEIGHT = NOT_FINITE = 1

_MEANS = ("true_mean", "pred_mean")
_BATCH, _ROWS_AHEAD, _INPUT_AHEAD = 1024, 12, 96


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


def record_words(variant: Variant) -> tuple[list[str], list[str]]:
    """The names of the hot and the cold words. Each is a vector, or a scalar for a lone cell."""

    def words(*fields: str) -> list[str]:
        return [f"{field}.{word}" for field in fields for word in Wide._fields]

    hot = [*words(*_MEANS), *_sums(variant), *_flags(variant), *running.COUNTERS]
    hot += ["most_weight"] if variant.drops_rows else []
    return hot, words(*(field for field in FULL_FIELDS if field not in _MEANS))


def vector_count(cells: Any, lanes: int) -> Any:
    return (cells + (lanes - 1)) // lanes if lanes else cells


class _Record:
    """One `running.Running` in the records."""

    def __init__(self, variant: Variant, lanes: int, records: Records, number: Value) -> None:
        self._variant, self._lanes, self._addresses = variant, lanes, {}
        size = 8 * max(1, lanes)
        for base, names in zip(records[:2], record_words(variant), strict=True):
            for position, name in enumerate(names):
                self._addresses[name] = base + number * (size * len(names)) + size * position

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

    def advance(self, add_row: running.AddRow) -> None:
        sums, flags = _sums(self._variant), _flags(self._variant)
        if self._lanes:
            self.set_recent(add_row({name: self._load(name) for name in ("steps", *sums, *flags)}))
            return
        # A core makes one store a cycle, so a lone cell's terms are added as vectors.
        empty = {name: each.get() for name, each in new_run(sums + flags, 0).items()}
        terms = add_row(empty | {"steps": self._load("steps")})
        for names in (*(sums[at : at + LANES] for at in range(0, len(sums), LANES)), flags):
            if names:
                address, vector = self._addresses[names[0]], simd.pack([terms[x] for x in names])
                simd.store(
                    address, combiner(names[0])(simd.load(address, lanes=len(names)), vector)
                )
        self.set_recent({"steps": terms["steps"]})


class ScatterPlan(NamedTuple):
    records: Records
    panel_vectors: Any
    shares: Any  # ranges of groups that each get a unit; 1 unless the records are far
    codes: Any  # one integer for each row
    code_stride: Any
    table: Any  # the group of each code as an int32, at this address plus four times the code


class Scatter(NamedTuple):
    """A unit is one share of the groups of one panel of one outer, over one segment of the rows."""

    variant: Variant
    lanes: int
    code_size: int
    signed_codes: bool
    far: bool  # the records overflow the nearer caches

    def plan_type(self) -> Any:
        return ScatterPlan

    def run(self, unit: Value, plan: ScatterPlan, views: tuple[View, ...]) -> Value:
        records, inputs = plan.records, inputs_of(self.variant, views)
        rows, vectors = views[1].shape[2], vector_count(records.cells, self.lanes)
        panels = (vectors + plan.panel_vectors - 1) // plan.panel_vectors
        unit, share = unit // plan.shares, unit % plan.shares
        first_group, stop_group = (records.groups * (share + n) // plan.shares for n in (0, 1))
        record_set, first_vector = unit // panels, unit % panels * plan.panel_vectors
        stop_vector = simd.minimum(first_vector + plan.panel_vectors, vectors)
        segment, outer = record_set // records.outers, record_set % records.outers
        start, stop = (rows * (segment + each) // records.segments for each in (0, 1))

        def record(vector: Value, group: Value) -> _Record:
            number = (record_set * vectors + vector) * records.groups + group
            return _Record(self.variant, self.lanes, records, number)

        def group_of(row: Value) -> Value:
            address = plan.codes + row * plan.code_stride
            simd.prefetch(address + _INPUT_AHEAD * plan.code_stride, once=self.far)
            code = simd.load(address, ir.IntType(8 * self.code_size))
            code = code.cast("sext" if self.signed_codes else "zext", INDEX)
            return simd.load(plan.table + 4 * code, ir.IntType(32)).cast("zext", INDEX)

        def push(row: Value, group: Value, upcoming: Value | None) -> None:
            at = Position(outer, first_vector * max(1, self.lanes), row)
            for each in () if self.lanes else inputs:
                simd.prefetch(each.address(at._replace(row=row + _INPUT_AHEAD)), once=self.far)
            weight = inputs[2].scalar(at).high if self.variant.weight else None
            if weight is not None:
                is_bad = ~((weight >= 0) & (weight < float("inf")))
                flags.set(flags.get() | flag_if(is_bad, BAD_WEIGHT))
            for vector in loop(first_vector, stop_vector) if self.lanes else [first_vector]:
                if upcoming is not None:
                    record(vector, upcoming).prefetch()
                at = at._replace(cell=vector * max(1, self.lanes))
                true, pred = (each.read_cells(at, self.lanes, records.cells) for each in inputs[:2])
                running.push(self.variant, record(vector, group), Rows(true, pred, weight))

        flags = Variable(simd.index(0))
        if not self.far:
            for row in loop(start, stop):
                push(row, group_of(row), None)
            return flags.get()

        # List a batch's rows of this share first, without a branch that would be mispredicted.
        listed = simd.stack_words(2 * (_BATCH + _ROWS_AHEAD))
        for first in loop(start, stop, _BATCH):
            end = Variable(listed)
            for row in loop(first, simd.minimum(first + _BATCH, stop)):
                group = group_of(row)
                simd.store(end.get(), row)
                simd.store(end.get() + 8, group)
                is_mine = (group >= first_group) & (group < stop_group)
                end.set(end.get() + is_mine.cast("zext", INDEX) * 16)
            for entry in loop(listed, end.get(), 16):
                push(*(simd.load(entry + at, INDEX) for at in (0, 8, 8 + 16 * _ROWS_AHEAD)))
        return flags.get()


class FinishPlan(NamedTuple):
    records: Records
    unit_records: Any
    states: Any  # the address of an array shaped (words, groups, outers, cells), and its strides
    word_stride: Any
    group_stride: Any
    outer_stride: Any
    cell_stride: Any


class Finish(NamedTuple):
    """Merge the records of every segment into the states. A unit is a range of records."""

    variant: Variant
    lanes: int

    def plan_type(self) -> Any:
        return FinishPlan

    def run(self, unit: Value, plan: FinishPlan, views: tuple[View, ...]) -> Value:
        records, lanes = plan.records, self.lanes
        vectors = vector_count(records.cells, lanes)
        each_segment = records.outers * vectors * records.groups
        start, flags = unit * plan.unit_records, Variable(simd.index(0))
        for number in loop(start, simd.minimum(start + plan.unit_records, each_segment)):
            rest, group = number // records.groups, number % records.groups
            first = plan.states + group * plan.group_stride + rest // vectors * plan.outer_stride
            cells = [rest % vectors * max(1, lanes) + lane for lane in range(max(1, lanes))]
            places = [first + simd.minimum(x, records.cells - 1) * plan.cell_stride for x in cells]
            offsets = [plan.word_stride * word for word in range(state.word_count(full=True))]
            loaded = [[simd.load(place + offset) for place in places] for offset in offsets]
            total = Wides(state.from_words([simd.pack(x) if lanes else x[0] for x in loaded]))

            for segment in loop(0, records.segments):
                record = _Record(self.variant, lanes, records, segment * each_segment + number)
                total.set(state.merge_if_any(total.get(), running.total(self.variant, record)))

            for offset, word in zip(offsets, state.to_words(total.get()), strict=True):
                for lane, place in enumerate(places):
                    simd.store(place + offset, word.lane(lane) if lanes else word)
            flags.set(flags.get() | flag_if(~state.is_finite(total.get()), NOT_FINITE))
        return flags.get()
