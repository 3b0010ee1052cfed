"""Sum the target once, apart from the many models that share it."""

import functools
from typing import NamedTuple

import numpy as np

from .._core.table import LEAN, SUMS, Fields
from .._core.variant import Omit
from .._inputs.blocks import Array


class Split(NamedTuple):
    """The fields of two passes: with the target as its own model, and over the models."""

    of_target: Fields
    of_models: Fields
    places: tuple[tuple[int, int], ...]  # of each word of a whole state: its pass, and its position

    def states_of(self, states: Array | SplitStates) -> SplitStates | None:
        """None if the models do not all have the same sums of the target."""
        if isinstance(states, SplitStates):
            return states
        is_own, positions = np.transpose(self.places)
        shared = states[is_own == 0]
        target = np.zeros((2 * len(self.of_target), 1, states.shape[-1]))
        target[positions[is_own == 0]] = shared[:, :1]
        are_alike = (shared == shared[:, :1]).all()
        return SplitStates(target, states[is_own == 1], self) if are_alike else None


class SplitStates(NamedTuple):
    """States in which the target's words stand once, not once for each model."""

    target: Array  # with an axis of length 1 for the models
    models: Array  # SSE alone may lack its low word, which is then 0
    split: Split

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.split.places), *self.models.shape[1:]

    def word(self, number: int) -> Array:
        part, position = self.split.places[number]
        states = self.models if part else self.target
        return states[position] if position < len(states) else np.zeros(())

    def joined(self) -> Array:
        states = np.empty(self.shape)
        for number in range(len(states)):
            states[number] = self.word(number)
        return states


def whole(states: Array | SplitStates) -> Array:
    return states.joined() if isinstance(states, SplitStates) else states


def split_of(fields: Fields, omit: Omit) -> Split | None:
    """None if a model may have rows of its own, or needs its own mean."""
    return None if omit == "pair" or "pred_mean" in fields else _split(fields)


@functools.cache
def _split(fields: Fields) -> Split:
    own = tuple(each for each in fields if not SUMS[each].of_target)
    shared = tuple(each for each in fields if each in LEAN or each not in own)
    firsts = [(1, own.index(x)) if x in own else (0, shared.index(x)) for x in fields]
    return Split(shared, own, tuple((x, 2 * at + word) for x, at in firsts for word in range(2)))


LEAN_SPLIT = _split(LEAN)
