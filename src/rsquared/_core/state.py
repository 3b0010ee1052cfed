"""The state of one model on one output, and the law that merges two states.

States are stored as a float64 array shaped `(words, models, outputs)`. Each field takes two
words, its rounded value and what the rounding dropped. That keeps a mean exact beside an offset
of 1e14, and a sum exact through a billion merges. All zeros is the empty state.

With weights w, targets y, predictions p and weighted means ȳ and p̄:

    count           rows that count         error           Σ w (p - y)
    weight          Σ w                     absolute_error  Σ w |p - y|
    true_mean       ȳ                       pred_mean       p̄
    true_squares    Σ w (y - ȳ)², or SST    pred_squares    Σ w (p - p̄)²
    squared_error   Σ w (p - y)², or SSE    cross           Σ w (y - ȳ)(p - p̄)

A lean state has the left column alone, which is all that R² needs.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._codegen.simd import Value, Variable, any_lane, constant, maximum, splat, when, where

LEAN_FIELDS = ("count", "weight", "true_mean", "true_squares", "squared_error")
FULL_FIELDS = (*LEAN_FIELDS, "error", "absolute_error", "pred_mean", "pred_squares", "cross")
WORD = {field: 2 * position for position, field in enumerate(FULL_FIELDS)}

# A sum of squares that underflows is held at this value, so zero always means exactly zero.
UNDERFLOWED = sys.float_info.min
# From here up, all that underflow can have lost is far below one part in 1e12.
SMALLEST_TRUSTED = 1e-280


def fields(full: bool) -> tuple[str, ...]:
    return FULL_FIELDS if full else LEAN_FIELDS


def word_count(full: bool) -> int:
    return 2 * len(fields(full))


class Wide(NamedTuple):
    """The number `high + low`. A `low` of None is zero, at no cost.

    The words are traced `Value`s, or else NumPy arrays.
    """

    high: Any
    low: Any = None

    def plus(self, other: Wide) -> Wide:
        """The sum to twice the precision of float64, by Knuth's error-free addition."""
        rough = self.high + other.high
        from_other = rough - self.high
        lost = (self.high - (rough - from_other)) + (other.high - from_other)
        for low in (self.low, other.low):
            if low is not None:
                lost += low
        high = rough + lost
        return Wide(high, lost - (high - rough))

    def first_lane(self, lanes: int = 0) -> Wide:
        """As a scalar, or in every lane of a vector."""
        return Wide(*(None if word is None else splat(word.lane(0), lanes) for word in self))

    def minus(self, other: Wide) -> Any:
        """The difference, rounded to float64. The high words cancel exactly when close."""
        difference = self.high - other.high
        if self.low is not None:
            difference += self.low
        return difference if other.low is None else difference - other.low


def choose(condition: Value, if_true: Wide, if_false: Wide) -> Wide:
    high = where(condition, if_true.high, if_false.high)
    if if_true.low is None or if_false.low is None:
        return Wide(high)
    return Wide(high, where(condition, if_true.low, if_false.low))


TracedState: TypeAlias = dict[str, Wide]


class Wides:
    """Named wide numbers, such as a state, that change inside a `loop` or a `when`."""

    def __init__(self, initial: Mapping[str, Wide]) -> None:
        self._words = {
            name: [Variable(word) for word in wide if word is not None]
            for name, wide in initial.items()
        }

    def get(self) -> dict[str, Wide]:
        return {name: Wide(*(each.get() for each in words)) for name, words in self._words.items()}

    def set(self, values: Mapping[str, Wide]) -> None:
        for name, words in self._words.items():
            for variable, word in zip(words, values[name], strict=False):
                variable.set(constant(0.0, values[name].high.lanes) if word is None else word)


def from_words(words: Sequence[Value]) -> TracedState:
    pairs = map(Wide, words[::2], words[1::2])
    return dict(zip(FULL_FIELDS, pairs, strict=False))


def to_words(state: TracedState) -> list[Value]:
    return [word for field in fields("cross" in state) for word in state[field] if word is not None]


def empty_state(full: bool, lanes: int = 0) -> TracedState:
    return from_words([constant(0.0, lanes)] * word_count(full))


def is_finite(state: TracedState) -> Value:
    tests: list[Value] = [abs(each.high) < math.inf for each in state.values()]
    return functools.reduce(Value.__and__, tests)


def keep_nonzero(squares: Value, is_nonzero: Value) -> Value:
    return maximum(squares, where(is_nonzero, UNDERFLOWED, 0.0))


def merge(a: TracedState, b: TracedState) -> TracedState:
    """The state of the rows of `a` and `b` together (Chan, Golub and LeVeque).

    Sums add. A sum of squares is taken about its own mean, and both means move to the pooled
    one. For means a gap g apart, the moves are g·wb/w and g·wa/w, which add

        wa (g·wb/w)² + wb (g·wa/w)² = g² · wa·wb/w.

    The cross-moment gains the product of the two gaps in place of g².
    """
    merged = {field: a[field].plus(b[field]) for field in a if not field.endswith("_mean")}

    a_is_heavier = a["weight"].high >= b["weight"].high
    lighter = where(a_is_heavier, b["weight"].high, a["weight"].high)
    share = where(lighter.equals(0), 0.0, lighter / merged["weight"].high)

    gaps, weighted_gaps = {}, {}
    for side in ("true", "pred") if "cross" in a else ("true",):
        mean, squares = f"{side}_mean", f"{side}_squares"
        # Moving the heavier mean keeps its digits when the other is remote and all but weightless.
        start = choose(a_is_heavier, a[mean], b[mean])
        gap = gaps[side] = choose(a_is_heavier, b[mean], a[mean]).minus(start)
        merged[mean] = start.plus(Wide(gap * share))
        # In this order, because a subnormal weight times a fraction would lose its digits.
        weighted_gaps[side] = gap * lighter * (1 - share)
        between = keep_nonzero(weighted_gaps[side] * gap, gap.differs(0) & (lighter > 0))
        merged[squares] = merged[squares].plus(Wide(between))
    if "cross" in a:
        merged["cross"] = merged["cross"].plus(Wide(weighted_gaps["true"] * gaps["pred"]))
    return merged


def merge_if_any(a: TracedState, b: TracedState) -> TracedState:
    """`merge`, which is skipped at run time if `a` is empty."""
    merged = Wides(b)
    with when(any_lane(a["count"].high > 0)):
        merged.set(merge(a, b))
    return merged.get()
