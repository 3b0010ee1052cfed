"""Turn the records of groups into plain states."""

from typing import Any, NamedTuple

from . import running, simd, state
from .arguments import View
from .records import Record, Records, vector_count
from .simd import Value, Variable, loop, when
from .state import Wides
from .tasks import flag_if
from .variant import Variant

NOT_FINITE = 1


class FinishPlan(NamedTuple):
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
            total = Wides(state.empty_state(True, lanes))
            with when(plan.adds > 0):
                loaded = [[simd.load(place + offset) for place in places] for offset in offsets]
                total.set(state.from_words([simd.pack(x) if lanes else x[0] for x in loaded]))

            for segment in loop(0, records.segments):
                record = Record(self.variant, lanes, records, segment * each_segment + number)
                total.set(state.merge_if_any(total.get(), running.total(self.variant, record)))

            for offset, word in zip(offsets, state.to_words(total.get()), strict=True):
                for lane, place in enumerate(places):
                    simd.store(place + offset, word.lane(lane) if lanes else word)
            flags.set(flags.get() | flag_if(~state.is_finite(total.get()), NOT_FINITE))
        return flags.get()
