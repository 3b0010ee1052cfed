"""Add a block of rows to a state: choose shifts, take the sums, and retry if digits were lost."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from .._codegen import simd
from .._codegen.simd import Value, Variable, loop
from .state import TracedState, Wide, Wides, choose, merge_if_any
from .sums import RowValues, block_state, cancels, counted, sides
from .variant import Variant

# A new shift gains at least 13 digits, so this many cross the whole range of float64.
MAX_ATTEMPTS = 48

Shifts = dict[str, Wide]


def as_shift(variant: Variant, side: str, value: Wide) -> Wide:
    """A shift needs its low word only if the input's own values have one."""
    return value if getattr(variant, side).is_wide else Wide(value.high)


def first_shifts(
    variant: Variant,
    state: TracedState,
    read_row: Callable[[Value], RowValues],
    start: Value,
    stop: Value,
) -> Shifts:
    """Shift by the mean so far or, before there is one, by the first row that counts.

    Either makes every deviation of a constant input exactly zero.
    """
    if not sides(variant):
        return {}
    shifts = Wides(
        {side: as_shift(variant, side, state[f"{side}_mean"]) for side in sides(variant)}
    )
    unset = Variable(state["count"].high.equals(0))
    done = Variable(~simd.any_lane(unset.get()))
    for row in loop(start, stop, until=done):
        rows = read_row(row)
        counts = counted(variant, rows)
        found = unset.get() if counts is None else unset.get() & counts
        shifts.set({s: choose(found, getattr(rows, s), old) for s, old in shifts.get().items()})
        unset.set(unset.get() & ~found)
        done.set(~simd.any_lane(unset.get()))
    return shifts.get()


class Attempt(NamedTuple):
    merged: TracedState
    lost: Value  # the lanes that must be summed again
    shifts: Shifts  # for that next attempt


def attempt(
    variant: Variant,
    state: TracedState,
    sums: Mapping[str, Value],
    shifts: Shifts,
    row_count: Value,
) -> Attempt:
    """Merge a block's sums into a state."""
    merged = merge_if_any(state, block_state(variant, sums, shifts, row_count))
    any_lost, better = simd.truth(False, row_count.lanes), {}
    for side, shift in shifts.items():
        lost = cancels(sums, merged, side)
        better[side] = choose(lost, merged[f"{side}_mean"], shift)
        any_lost |= lost
    return Attempt(merged, any_lost, better)


def with_block(
    variant: Variant,
    state: TracedState,
    shifts: Shifts,
    take_sums: Callable[[Shifts], Mapping[str, Value]],
    row_count: Value,
) -> TracedState:
    """The state with a block added, for callers that keep both in registers."""
    current, merged, done = Wides(shifts), Wides(state), Variable(simd.truth(False))
    for _ in loop(0, MAX_ATTEMPTS + 1, until=done):
        shifts = current.get()
        if (
            variant.shared and "true" in shifts
        ):  # The lanes' means of the target may differ in their last digits.
            shifts["true"] = shifts["true"].first_lane(row_count.lanes)
        result = attempt(variant, state, take_sums(shifts), shifts, row_count)
        merged.set(result.merged)
        current.set(result.shifts)
        done.set(~simd.any_lane(result.lost))
    return merged.get()
