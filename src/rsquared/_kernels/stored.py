"""Move states between their array and vector registers."""

from typing import NamedTuple

from . import simd
from .arguments import View
from .reading import address_in
from .simd import Value, Variable, when
from .state import WORD, State, Wide, fields


class StoredStates(NamedTuple):
    """Up to `lanes` adjacent cells of a `(words, outer, cell)` array.

    Lanes from `stop_cell` on read as copies of the last cell, and are not written.
    """

    array: View
    outer: Value
    first_cell: Value
    lanes: int
    stop_cell: Value

    def _address(self, word: int, lane: int = 0) -> Value:
        cell = self.first_cell
        if lane:
            cell = simd.minimum(cell + lane, self.stop_cell - 1)
        return address_in(self.array, (word, self.outer, cell))

    def _is_whole(self) -> Value:
        return self.first_cell + self.lanes <= self.stop_cell

    def read(self, full: bool) -> State:
        words = [Variable(simd.constant(0.0, self.lanes)) for _ in range(2 * len(fields(full)))]
        with when(self._is_whole()):
            for word, vector in enumerate(words):
                vector.set(simd.load(self._address(word), lanes=self.lanes))
        with when(~self._is_whole()):
            for word, vector in enumerate(words):
                addresses = [self._address(word, lane) for lane in range(self.lanes)]
                vector.set(simd.pack([simd.load(address) for address in addresses]))
        return {
            field: Wide(words[WORD[field]].get(), words[WORD[field] + 1].get())
            for field in fields(full)
        }

    def write(self, state: State) -> Value:
        """Store the states, and return whether they are all finite."""
        words = {
            WORD[field] + half: vector
            for field, wide in state.items()
            for half, vector in enumerate(wide)
            if vector is not None
        }
        with when(self._is_whole()):
            for word, vector in words.items():
                simd.store(self._address(word), vector)
        with when(~self._is_whole()):
            for word, vector in words.items():
                # Last lane first, so that the real last cell overwrites the spare lanes.
                for lane in reversed(range(self.lanes - 1)):
                    simd.store(self._address(word, lane), vector.lane(lane))
        finite = simd.truth(True, self.lanes)
        for wide in state.values():
            finite &= abs(wide.high) < float("inf")
        is_real = simd.lane_numbers(self.lanes) < self.stop_cell - self.first_cell
        return ~simd.any_lane(is_real & ~finite)
