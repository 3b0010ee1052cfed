"""Mark the rows in which any prediction is missing."""

from typing import Any, NamedTuple

from llvmlite import ir

from . import simd
from .arguments import View
from .reading import CELL, ROW, Input, Position, address_in
from .simd import Value, loop, when
from .variant import Encoding

_LANES, _BYTES_AHEAD = 8, 2048


class GapPlan(NamedTuple):
    """A line is one row across the cells, or one cell down the rows."""

    lines: Any  # of each outer
    length: Any
    unit_lines: Any
    unit_length: Any


class Gaps(NamedTuple):
    """The views are the predictions, their side array, and a mask that broadcasts to them."""

    encoding: Encoding
    across: bool

    def plan_type(self) -> Any:
        return GapPlan

    def run(self, unit: Value, plan: GapPlan, views: tuple[View, ...]) -> None:
        pred, mask, axis = Input(self.encoding, *views[:2]), views[2], CELL if self.across else ROW
        parts = (plan.length + plan.unit_length - 1) // plan.unit_length
        bundles = (plan.lines + plan.unit_lines - 1) // plan.unit_lines
        outer, first = unit // parts // bundles, unit // parts % bundles * plan.unit_lines
        start = unit % parts * plan.unit_length
        stop = simd.minimum(start + plan.unit_length, plan.length)
        whole = start + ((stop - start) & -_LANES)

        def at(line: Value, step: Value) -> Position:
            return Position(outer, step, line) if self.across else Position(outer, line, step)

        def mark(line: Value, start: Value, stop: Value) -> None:
            for step in loop(start, stop):
                value = pred.scalar(at(line, step)).high
                with when(value.differs(value)):  # Threads may set one byte at once.
                    simd.store(address_in(mask, at(line, step)), simd.constant(1, 0, ir.IntType(8)))

        for line in loop(first, simd.minimum(first + plan.unit_lines, plan.lines)):
            for step in loop(start, whole, _LANES):
                simd.prefetch(pred.address(at(line, step)) + _BYTES_AHEAD)
                values = pred.read(at(line, step), axis, _LANES).high
                with when(simd.any_lane(values.differs(values))):
                    mark(line, step, step + _LANES)
            mark(line, whole, stop)
