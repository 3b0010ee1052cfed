"""Sum the target once, apart from the many models that share it."""

import functools
from typing import NamedTuple

import numpy as np

from .._core.table import LEAN, SUMS, Fields
from .._core.variant import Omit
from .._inputs.blocks import Array


class SplitStates(NamedTuple):
    """States in which the target's words stand once, not once for each model."""

    words: list[Array]  # the target's have an axis of length 1 for the models
    shape: tuple[int, ...]
    parts: tuple[Array, Array] | None = None  # the states of a `Split` that hold those words

    def joined(self) -> Array:
        states = np.empty(self.shape)
        for joined, word in zip(states, self.words, strict=True):
            joined[...] = word
        return states


def whole(states: Array | SplitStates) -> Array:
    return states.joined() if isinstance(states, SplitStates) else states


class Split(NamedTuple):
    """The fields of two passes: with the target as its own model, and over the models."""

    of_target: Fields
    of_models: Fields
    places: tuple[tuple[int, int], ...]  # of each word of a whole state: its pass, and its position

    def states(self, target: Array, models: Array) -> SplitStates:
        parts = target, models
        words = [parts[part][at] for part, at in self.places]
        return SplitStates(words, (len(words), *models.shape[1:]), parts)

    def parts_of(self, states: Array | SplitStates) -> tuple[Array, Array] | None:
        """The reverse. None if the models do not all have the same sums of the target."""
        if isinstance(states, SplitStates):
            return states.parts
        is_own, positions = np.transpose(self.places)
        shared = states[is_own == 0]
        target = np.zeros((2 * len(self.of_target), 1, states.shape[-1]))
        target[positions[is_own == 0]] = shared[:, :1]
        return (target, states[is_own == 1]) if (shared == shared[:, :1]).all() else None


@functools.cache
def split_of(fields: Fields, omit: Omit) -> Split | None:
    """None if a model may have rows of its own, or needs its own mean."""
    if omit == "pair" or "pred_mean" in fields:
        return None
    own = tuple(each for each in fields if not SUMS[each].of_target)
    shared = tuple(each for each in fields if each in LEAN or each not in own)
    firsts = [(1, own.index(x)) if x in own else (0, shared.index(x)) for x in fields]
    return Split(shared, own, tuple((x, 2 * at + word) for x, at in firsts for word in range(2)))
