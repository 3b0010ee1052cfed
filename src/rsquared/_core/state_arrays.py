"""Arrays of states: move them to vector registers and back, and merge them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._codegen import simd
from .._codegen.numba_internals import View
from .._codegen.simd import Value, Variable, loop, when, where
from .reading import address_in
from .state import (
    TracedFormulas,
    TracedState,
    Wides,
    empty_state,
    fields_of,
    from_words,
    is_finite,
    to_words,
)
from .table import LEAN, Fields

LEAST_PLAIN_R2 = -1e290  # No mean of values from here up overflows.


class StateArrays(NamedTuple):
    """Where the states of one outer come from and go to: two `(words, outer, cell)` arrays.

    `before` may be None for empty states. An `after` of one word gets each lean state's R², forced
    to be finite, and counts as finite only if none calls for an error or a warning. Of a state
    that has only SSE, it gets that.

    Lanes from `stop_cell` on read as copies of the last cell, and are not written.
    """

    before: View
    after: View
    outer: Value

    def read(self, fields: Fields, cell: Value, lanes: int, stop_cell: Value) -> TracedState:
        state = Wides(empty_state(fields, lanes))
        cells = _Cells(self.before, self.outer, cell, lanes)
        with when(self.before.address.differs(0)):
            state.set(from_words(fields, cells.read(2 * len(fields), stop_cell)))
        return state.get()

    def write(self, state: TracedState, cell: Value, stop_cell: Value) -> Value:
        """Store the states, and return whether they are all finite."""
        lanes = state["squared_error"].high.lanes
        cells, is_right = _Cells(self.after, self.outer, cell, lanes), Variable(simd.truth(True))

        def store(words: Sequence[Value], are_right: Value) -> None:
            cells.write(words, stop_cell)
            is_right.set(~simd.any_lane((simd.lane_numbers(lanes) < stop_cell - cell) & ~are_right))

        is_final = simd.truth(False)
        if fields_of(state) == ("squared_error",):
            with when(is_final := self.after.shape[0].equals(1)):
                store([state["squared_error"].high], is_finite(state))
        if fields_of(state) == LEAN:
            with when(is_final := self.after.shape[0].equals(1)):
                formulas = TracedFormulas(state)
                r2 = formulas.r2(force_finite=True)
                store([r2], formulas.is_sound & (r2 > LEAST_PLAIN_R2))
        with when(~is_final):
            store(to_words(state), is_finite(state))
        return is_right.get()


class _Cells(NamedTuple):
    array: View
    outer: Value
    first: Value
    lanes: int

    def _addresses(self, words: int) -> list[Value]:
        first = address_in(self.array, (0, self.outer, self.first))
        return [first + word * self.array.strides[0] for word in range(words)]

    def read(self, count: int, stop_cell: Value) -> list[Value]:
        words = [Variable(simd.constant(math.nan, self.lanes)) for _ in range(count)]
        pairs, stride = list(zip(words, self._addresses(count), strict=True)), self.array.strides[2]
        is_vector = (self.first + self.lanes <= stop_cell) & stride.equals(8)
        with when(is_vector):
            for word, address in pairs:
                word.set(simd.load(address, lanes=self.lanes))
        with when(~is_vector):
            for lane in loop(0, self.lanes):  # A loop leaves less to compile.
                offset = simd.minimum(stop_cell - 1 - self.first, lane) * stride
                in_lane = simd.lane_numbers(self.lanes).equals(lane)
                for word, address in pairs:
                    word.set(where(in_lane, simd.load(address + offset), word.get()))
        return [word.get() for word in words]

    def write(self, words: Sequence[Value], stop_cell: Value) -> None:
        """The cells of the array must be adjacent."""
        addresses = self._addresses(len(words))
        simd.store_first(stop_cell - self.first, list(zip(addresses, words, strict=True)))
