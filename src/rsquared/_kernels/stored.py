"""Move states between their array and vector registers."""

from typing import NamedTuple

from . import simd
from .arguments import View
from .reading import address_in
from .simd import Value, Variable, when
from .state import State, from_words, is_finite, to_words, word_count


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
        words = [Variable(simd.constant(0.0, self.lanes)) for _ in range(word_count(full))]
        with when(self._is_whole()):
            for word, vector in enumerate(words):
                vector.set(simd.load(self._address(word), lanes=self.lanes))
        with when(~self._is_whole()):
            for word, vector in enumerate(words):
                addresses = [self._address(word, lane) for lane in range(self.lanes)]
                vector.set(simd.pack([simd.load(address) for address in addresses]))
        return from_words([word.get() for word in words])

    def write(self, state: State) -> Value:
        """Store the states, and return whether they are all finite."""
        words = to_words(state)
        with when(self._is_whole()):
            for word, vector in enumerate(words):
                simd.store(self._address(word), vector)
        with when(~self._is_whole()):
            for word, vector in enumerate(words):
                # Last lane first, so that the real last cell overwrites the spare lanes.
                for lane in reversed(range(self.lanes - 1)):
                    simd.store(self._address(word, lane), vector.lane(lane))
        is_real = simd.lane_numbers(self.lanes) < self.stop_cell - self.first_cell
        return ~simd.any_lane(is_real & ~is_finite(state))
