"""A state that takes one row at a time, without a division for each.

Recent rows are summed about the settled means, and merged in now and then. They are not kept, so
they cannot be summed again: a run ends before it could lose digits. Beside a settled weight W, a
run of weight w cancels by a factor of at most 1 + w/W, and that times its length stays within
the budget of a block.
"""

from collections.abc import Callable, Mapping
from typing import Protocol

from .._codegen import simd
from .._codegen.simd import DOUBLE, INDEX, Value, Variable, when
from .state import TracedState, Wide, Wides, choose, merge, merge_if_any
from .sums import RowValues, add_rows, block_state, counted, new_run, sides, sum_names
from .variant import ROUNDING_BUDGET, Variant

# Whole numbers: the rows pushed in this run, omitted ones included, and the most that it may take.
COUNTERS = ("steps", "most_steps")


def recent_names(variant: Variant) -> list[str]:
    """The floats of a run: its sums, and the most weight that it may take."""
    unneeded = ("least_weight",) if variant.omit else ("least_weight", "count")
    names = [name for name in sum_names(variant) if name not in unneeded]
    return [*names, "most_weight"] if variant.drops_rows else names


def empty_run(variant: Variant, lanes: int = 0) -> dict[str, Value]:
    """A run with no rows, and no room for any."""
    sums = dict.fromkeys(recent_names(variant), simd.constant(0.0, lanes))
    return sums | dict.fromkeys(COUNTERS, simd.index(0))


def _limits(variant: Variant, state: TracedState) -> dict[str, Value]:
    """The length s and the weight w for which s (1 + w/W) is the budget.

    Equal weights reach both at once, until the length has half of the budget.
    """
    count = state["count"].high
    count = simd.fold(count, simd.maximum) if count.lanes else count
    count = simd.minimum(simd.maximum(count, 1), ROUNDING_BUDGET / 2)
    steps = (simd.sqrt(count * (count + 4 * ROUNDING_BUDGET)) - count) / 2
    limits = {"most_steps": steps.cast("fptosi", INDEX)}
    if variant.drops_rows:
        limits["most_weight"] = state["weight"].high * (ROUNDING_BUDGET / steps - 1)
    return limits


class Running(Protocol):
    """Where a running state lives: in registers, or in a table."""

    def settled(self) -> TracedState: ...
    def set_settled(self, state: TracedState) -> None: ...
    def recent(self) -> dict[str, Value]: ...
    def set_recent(self, sums: Mapping[str, Value]) -> None: ...
    def room(self) -> Value:
        """The steps that the run may still take."""

    def advance(self, shifts: Mapping[str, Wide], rows: RowValues) -> None:
        """Add a row to the recent sums: by `with_row`, or as its `terms`."""


def means(variant: Variant, state: TracedState) -> dict[str, Wide]:
    return {side: state[f"{side}_mean"] for side in sides(variant)}


def _as_state(
    variant: Variant, sums: Mapping[str, Value], shifts: Mapping[str, Wide]
) -> TracedState:
    steps = simd.splat(sums["steps"].cast("sitofp", DOUBLE), sums["squared_error"].lanes)
    return block_state(variant, sums, shifts, steps)


def total(variant: Variant, running: Running) -> TracedState:
    """The state of all the rows, settled and recent."""
    state, recent = running.settled(), running.recent()
    result = Wides(state)
    with when(recent["steps"] > 0):
        result.set(merge(state, _as_state(variant, recent, means(variant, state))))
    return result.get()


def with_row(
    variant: Variant, sums: Mapping[str, Value], shifts: Mapping[str, Wide], rows: RowValues
) -> dict[str, Value]:
    variables = {name: Variable(value) for name, value in sums.items()}
    add_rows(variant, variables, shifts, rows)
    return {
        name: each.get() + 1 if name == "steps" else each.get() for name, each in variables.items()
    }


def _is_spent(variant: Variant, running: Running, added: Mapping[str, Value]) -> Value:
    """Whether a run lacks the room for one more step, and its weight or count."""
    spent, recent = running.room() < 1, running.recent()
    if variant.drops_rows:
        name = "weight" if variant.weight else "count"
        spent |= simd.any_lane(recent[name] + added[name] > recent["most_weight"])
    return spent


def terms(variant: Variant, shifts: Mapping[str, Wide], rows: RowValues) -> dict[str, Value]:
    """What some rows add to each sum of a run."""
    names = [name for name in recent_names(variant) if name != "most_weight"]
    sums = new_run(names, rows.pred.high.lanes)
    add_rows(variant, sums, shifts, rows)
    return {name: each.get() for name, each in sums.items()}


def try_to_add(
    variant: Variant, running: Running, rows: RowValues, otherwise: Callable[[], None]
) -> None:
    """Add one row to the recent sums, if the run has room for it."""
    with when(simd.truth(True) if rows.weight is None else rows.weight.differs(0)):
        shifts = means(variant, running.settled())
        with simd.seldom(_is_spent(variant, running, terms(variant, shifts, rows))) as (
            rarely,
            usually,
        ):
            with usually:
                running.advance(shifts, rows)
            with rarely:
                otherwise()


def push(variant: Variant, running: Running, rows: RowValues) -> None:
    """Add one row to each lane. All lanes have one weight, which the caller has checked."""
    try_to_add(variant, running, rows, lambda: settle_and_add(variant, running, rows))


def settle_and_add(variant: Variant, running: Running, rows: RowValues) -> None:
    """Merge a run that has no room left, and begin the next with this row."""

    def restart(state: TracedState) -> None:
        running.set_settled(state)
        running.set_recent(empty_run(variant, rows.pred.high.lanes) | _limits(variant, state))

    with when(running.recent()["steps"] > 0):
        restart(total(variant, running))
    try_to_add(
        variant,
        running,
        rows,
        lambda: restart(merge_if_any(running.settled(), alone(variant, rows))),
    )


def alone(variant: Variant, rows: RowValues) -> TracedState:
    """A row as a state of its own, which is exact at any weight."""
    lanes = rows.pred.high.lanes
    shifts = {side: getattr(rows, side) for side in sides(variant)}
    if variant.omit:
        zero, counts = simd.constant(0.0, lanes), counted(variant, rows)
        assert counts is not None
        shifts = {side: choose(counts, each, Wide(zero, zero)) for side, each in shifts.items()}
    return _as_state(variant, with_row(variant, empty_run(variant, lanes), shifts, rows), shifts)
