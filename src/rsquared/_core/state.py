"""The state of one model on one output, and the law that merges two states.

States are stored as a float64 array shaped `(words, models, outputs)`. Each field takes two
words, its rounded value and what the rounding dropped. That keeps a mean exact beside an offset
of 1e14, and a sum exact through a billion merges. All zeros is the empty state.

`table.py` lists the fields.
"""

import functools
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import Value, Variable, any_lane, constant, maximum, splat, when, where
from .table import SUMS, Fields, Formulas, Numbers

# A sum of squares that underflows is held at this value, so zero always means exactly zero.
UNDERFLOWED = sys.float_info.min


@functools.cache
def sides_of(fields: Fields) -> tuple[str, ...]:
    """The inputs that have a mean and a sum of squares."""
    return tuple(SUMS[each].sides[0] for each in fields if SUMS[each].kind == "mean")


class Wide(NamedTuple):
    """The number `high + low`. A `low` of None is zero, at no cost.

    The words are traced `Value`s, or else NumPy arrays.
    """

    high: Any
    low: Any = None

    def plus(self, other: Wide) -> Wide:
        """The sum to twice the precision of float64."""
        rough, lost = self.loosely_plus(other)
        high = rough + lost
        return Wide(high, lost - (high - rough))

    def loosely_plus(self, other: Wide) -> Wide:
        """Knuth's error-free addition. The low word may outgrow the high one's last digit."""
        rough = self.high + other.high
        from_other = rough - self.high
        lost = (self.high - (rough - from_other)) + (other.high - from_other)
        for low in (self.low, other.low):
            if low is not None:
                lost += low
        return Wide(rough, lost)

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


type TracedState = dict[str, Wide]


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


def from_words(fields: Fields, words: Sequence[Value]) -> TracedState:
    return dict(zip(fields, map(Wide, words[::2], words[1::2], strict=True), strict=True))


def fields_of(state: TracedState) -> Fields:
    return tuple(each for each in SUMS if each in state)


def to_words(state: TracedState) -> list[Value]:
    return [word for field in fields_of(state) for word in state[field]]


def empty_state(fields: Fields, lanes: int = 0) -> TracedState:
    return from_words(fields, [constant(0.0, lanes)] * (2 * len(fields)))


def is_finite(state: TracedState) -> Value:
    tests: list[Value] = [abs(state[x].high) < math.inf for x in state if not SUMS[x].may_diverge]
    return functools.reduce(Value.__and__, tests)


def keep_nonzero(squares: Value, is_nonzero: Value) -> Value:
    return maximum(squares, where(is_nonzero, UNDERFLOWED, 0.0))


def merge(a: TracedState, b: TracedState) -> TracedState:
    """The state of the rows of `a` and `b` together (Chan, Golub and LeVeque).

    Totals add, and maxima are compared. A sum of squares is taken about its own mean, and both
    means move to the pooled one. For means a gap g apart, they move g·wb/w and g·wa/w, which adds

        wa (g·wb/w)² + wb (g·wa/w)² = g² · wa·wb/w.

    The cross-moment gains the product of the two gaps in place of g².
    """
    merged = {x: a[x].plus(b[x]) for x in a if SUMS[x].kind in ("total", "centred")}
    merged |= {
        x: Wide(maximum(a[x].high, b[x].high), a[x].low) for x in a if SUMS[x].kind == "maximum"
    }
    if not (sides := sides_of(fields_of(a))):
        return merged

    a_is_heavier = a["weight"].high >= b["weight"].high
    lighter = where(a_is_heavier, b["weight"].high, a["weight"].high)
    share = where(lighter.equals(0), 0.0, lighter / merged["weight"].high)
    gaps = {}
    for side in sides:
        mean = f"{side}_mean"
        # Moving the heavier mean keeps its digits when the other is remote and all but weightless.
        start = choose(a_is_heavier, a[mean], b[mean])
        gaps[side] = choose(a_is_heavier, b[mean], a[mean]).minus(start)
        merged[mean] = start.plus(Wide(gaps[side] * share))
    for field in (each for each in a if SUMS[each].kind == "centred"):
        first, second = SUMS[field].sides
        # In this order, because a subnormal weight times a fraction would lose its digits.
        between = gaps[first] * lighter * (1 - share) * gaps[second]
        if first == second:
            between = keep_nonzero(between, gaps[first].differs(0) & (lighter > 0))
        merged[field] = merged[field].plus(Wide(between))
    return merged


def merge_if_any(a: TracedState, b: TracedState) -> TracedState:
    """`merge`, which is skipped at run time if `a` is empty."""
    if "count" not in a:
        return merge(a, b)
    merged = Wides(b)
    with when(any_lane(a["count"].high > 0)):
        merged.set(merge(a, b))
    return merged.get()


class TracedFormulas(Formulas):
    """Compiled code cannot warn, so what Python refuses or warns of is NaN here."""

    math = simd

    def __init__(self, state: TracedState) -> None:
        self._state = state
        self.is_finite = simd.truth(True, self["count"].lanes)
        for field in ("weight", "true_squares", "squared_error"):  # They show a fault in any other.
            self.is_finite &= self[field] < math.inf
        self.is_sound = self.is_finite & ~self.lost_to_underflow()

    def __getitem__(self, field: str) -> Numbers:
        return self._state[field].high

    def low_word(self, field: str) -> Numbers:
        return self._state[field].low

    def checked(self, values: Numbers) -> Value:
        return where(self.is_sound, values, math.nan)

    def read(self, metric: str, *arguments: Numbers) -> Value:
        values: Value = getattr(self, metric)(*arguments)
        return values if metric == "n" else self.checked(values)
