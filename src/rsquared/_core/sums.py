"""Sums over one block of rows, and the state that they amount to.

Welford's update divides once for each row. Summing deviations from a fixed shift does not, so it
runs at the speed of memory, and is as accurate while the shift lies near the mean. `cancels`
says when it did not; the block is then summed again about a better shift.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from .._codegen import simd
from .._codegen.simd import DOUBLE, INDEX, Value, Variable, multiply_add, where
from .state import SMALLEST_TRUSTED, TracedState, Wide, keep_nonzero
from .variant import CANCELLATION_LIMIT, Inputs, Variant

Part = Literal["target", "model", "both"]


class RowValues(NamedTuple):
    """One vector from each input."""

    true: Wide
    pred: Wide
    weight: Value | None
    in_range: Value | None = None  # the lanes that hold a row at all, if not all do

    @classmethod
    def of(cls, vectors: Inputs[Wide], in_range: Value | None = None) -> "RowValues":
        return cls(vectors.true, vectors.pred, vectors.weight and vectors.weight.high, in_range)


def sides(variant: Variant) -> tuple[str, ...]:
    """The inputs that have a mean and a sum of squares."""
    return ("true", "pred") if variant.full else ("true",)


def sum_names(variant: Variant, part: Part = "both") -> list[str]:
    """The sums that a variant takes. Each `*_bits` is nonzero once any of its terms was."""
    target, model = ["true_sum", "true_squares"], ["squared_error"]
    if variant.drops_rows:
        target += ["count"]
    if variant.weight:
        target += ["weight", "least_weight"]
    if variant.full:
        model += ["error", "absolute_error", "pred_sum", "pred_squares", "cross"]
    if variant.may_underflow(variant.true):
        target += ["true_bits"]
    if variant.may_underflow(variant.pred):
        model += ["pred_bits"] if variant.full else []
        model += ["error_bits"] if variant.weight or not variant.full else []
    return {"target": target, "model": model, "both": target + model}[part]


def combiner(name: str) -> Callable[[Value, Value], Value]:
    if name.endswith("_bits"):
        return _either_bits
    return simd.minimum if name == "least_weight" else Value.__add__


def new_run(names: Iterable[str], lanes: int) -> dict[str, Variable]:
    """Empty sums. Adding to -0.0 changes nothing, so the compiler drops that step."""
    zeros = {name: -0.0 if combiner(name) is Value.__add__ else 0.0 for name in names}
    return {name: Variable(simd.constant(zero, lanes)) for name, zero in zeros.items()}


def add_run(totals: Mapping[str, Variable], run: Mapping[str, Variable]) -> None:
    for name, total in totals.items():
        total.set(combiner(name)(total.get(), run[name].get()))


def _either_bits(a: Value, b: Value) -> Value:
    return (a.cast("bitcast", INDEX) | b.cast("bitcast", INDEX)).cast("bitcast", DOUBLE)


def counted(variant: Variant, rows: RowValues) -> Value | None:
    """The lanes whose row counts, or None if all do."""
    other = rows.pred if variant.omit == "pair" else rows.true
    present = rows.true.high.neither_nan(other.high) if variant.omit else None
    has_weight = None if rows.weight is None else rows.weight.differs(0)
    return _both(_both(present, has_weight), rows.in_range)


def _both(a: Value | None, b: Value | None) -> Value | None:
    return b if a is None else a if b is None else a & b


def add_rows(
    variant: Variant,
    sums: Mapping[str, Variable],
    shifts: Mapping[str, Wide],
    rows: RowValues,
) -> None:
    """Add one vector of rows to those sums that `sums` holds. LLVM drops the unused terms."""
    counts = counted(variant, rows)

    def kept(term: Value) -> Value:
        return term if counts is None else where(counts, term, 0.0)

    def weighted(term: Value) -> Value:
        return term if rows.weight is None else rows.weight * term

    def add(name: str, term: Value, factor: Value | None = None) -> None:
        if name in sums:
            total = sums[name].get()
            if 0 < total.lanes < term.lanes:
                term = simd.folded(term, combiner(name), total.lanes)
            sums[name].set(
                combiner(name)(total, term) if factor is None else multiply_add(term, factor, total)
            )

    if counts is not None:
        one = where(counts, 1.0, 0.0)
        add("count", one)
        if rows.weight is not None:
            # A product, not a choice: a non-finite weight must show even on a dropped row.
            add("weight", rows.weight, one)
            add("least_weight", rows.weight)

    error = kept(rows.pred.minus(rows.true))
    weighted_error = weighted(error)
    add("squared_error", weighted_error, error)
    add("error", weighted_error)
    add("absolute_error", abs(weighted_error))
    add("error_bits", error)

    deviations = {}
    for side in sides(variant):
        deviation = deviations[side] = kept(getattr(rows, side).minus(shifts[side]))
        weighted_deviation = weighted(deviation)
        add(f"{side}_sum", weighted_deviation)
        add(f"{side}_squares", weighted_deviation, deviation)
        add(f"{side}_bits", deviation)
        if side == "pred":
            add("cross", weighted_deviation, deviations["true"])


def block_state(
    variant: Variant, sums: Mapping[str, Value], shifts: Mapping[str, Wide], row_count: Value
) -> TracedState:
    """Move the sums from the shifts to the block's own means."""

    def nonnegative(squares: Value, name: str) -> Value:
        if f"{name}_bits" in sums:
            return keep_nonzero(squares, sums[f"{name}_bits"].differs(0))
        if name == "error" and variant.full and not variant.weight:
            return keep_nonzero(squares, sums["absolute_error"].differs(0))
        if name == "error":
            # Narrow predictions cannot match a target this small, though its square underflows.
            size = abs(shifts["true"].high)
            return keep_nonzero(squares, (size > 0) & (size < SMALLEST_TRUSTED**0.5))
        return simd.maximum(squares, 0.0)

    count = weight = sums.get("count", row_count)
    if variant.weight:
        weight = sums["weight"]
    if "least_weight" in sums:
        weight = where(sums["least_weight"] < 0, float("nan"), weight)
    state = {
        "count": Wide(count),
        "weight": Wide(weight),
        "squared_error": Wide(nonnegative(sums["squared_error"], "error")),
    }
    for side in sides(variant):
        total = sums[f"{side}_sum"]
        offset = where(weight.equals(0), 0.0, total / weight)
        state[f"{side}_mean"] = shifts[side].plus(Wide(offset))
        state[f"{side}_squares"] = Wide(nonnegative(sums[f"{side}_squares"] - total * offset, side))
        if side == "pred":
            state["cross"] = Wide(sums["cross"] - sums["true_sum"] * offset)
            state["error"] = Wide(sums["error"])
            state["absolute_error"] = Wide(sums["absolute_error"])
    zero = simd.constant(0.0, row_count.lanes)
    return {name: Wide(high, zero if low is None else low) for name, (high, low) in state.items()}


def cancels(sums: Mapping[str, Value], merged: TracedState, side: str) -> Value:
    """The lanes where the shift lay so far from the mean that digits were lost."""
    about_shift, about_mean = sums[f"{side}_squares"], merged[f"{side}_squares"].high
    return about_shift > simd.maximum(about_mean * CANCELLATION_LIMIT, SMALLEST_TRUSTED / 1e6)
