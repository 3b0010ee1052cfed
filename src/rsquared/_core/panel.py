"""The working memory of a kernel: states, shifts and sums for a panel of cells.

Neighbouring cells are kept side by side, one vector for each name. So every access is one whole
load or store, whatever the strides of the caller's states.
"""

from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import Value
from .shifts import Shifts, as_shift
from .state import TracedState, Wide
from .sums import sides, sum_names
from .variant import Variant


class Panel(NamedTuple):
    memory: Any  # the address of the first vector
    outer: Any
    first_cell: Any
    stop_cell: Any


def slot_names(variant: Variant) -> list[str]:
    wide = [*variant.fields, *(f"{side}_shift" for side in sides(variant))]
    words = [f"{name}.{word}" for name in wide for word in Wide._fields]
    return [*words, *sum_names(variant)]


class CellVector:
    """One vector of a panel's cells. Given a `lane`, it is that cell alone, as scalars."""

    def __init__(
        self, variant: Variant, panel: Panel, index: Value | int, lane: Value | int | None = None
    ) -> None:
        names, width = slot_names(variant), variant.vector_cells
        self._variant = variant
        self._lanes = width if lane is None else 0
        self._offsets = {name: 8 * width * slot for slot, name in enumerate(names)}
        self._address = panel.memory + index * (8 * width * len(names))
        if lane is not None:
            self._address += lane * 8
        self.first_cell: Value = panel.first_cell + index * width
        if variant.across:
            # The last vector steps back over its neighbour, so no load passes the last cell.
            self.first_cell = simd.minimum(self.first_cell, panel.stop_cell - width)
        self.cell_count = simd.minimum(panel.stop_cell - self.first_cell, width)

    def __getitem__(self, name: str) -> Value:
        return simd.load(self._address + self._offsets[name], lanes=self._lanes)

    def __setitem__(self, name: str, value: Value | float) -> None:
        value = value if isinstance(value, Value) else simd.constant(value)
        simd.store(self._address + self._offsets[name], simd.splat(value, self._lanes))

    def wide(self, name: str) -> Wide:
        return Wide(self[f"{name}.high"], self[f"{name}.low"])

    def set_wide(self, name: str, value: Wide) -> None:
        self[f"{name}.high"] = value.high
        self[f"{name}.low"] = 0.0 if value.low is None else value.low

    def state(self) -> TracedState:
        return {field: self.wide(field) for field in self._variant.fields}

    def set_state(self, state: TracedState) -> None:
        for field, value in state.items():
            self.set_wide(field, value)

    def shifts(self) -> Shifts:
        variant = self._variant
        return {
            side: as_shift(variant, side, self.wide(f"{side}_shift")) for side in sides(variant)
        }

    def set_shifts(self, shifts: Shifts) -> None:
        for side, shift in shifts.items():
            self.set_wide(f"{side}_shift", shift)
