"""Sums over one block of rows, and the state that they amount to.

Welford's update divides once for each row. Summing deviations from a fixed shift does not, so it
runs at the speed of memory, and is as accurate while the shift lies near the mean. `cancels`
says when it did not; the block is then summed again about a better shift.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from .._codegen import simd
from .._codegen.simd import DOUBLE, INDEX, Value, Variable, multiply_add, where
from .state import TracedState, Wide, keep_nonzero, sides_of
from .table import SMALLEST_TRUSTED, SUMS
from .variant import CANCELLATION_LIMIT, Inputs, Variant

Part = Literal["target", "model", "both"]

# Each is nonzero once any of its terms was, which tells a sum of squares that underflows from 0.
NONZERO_FLAGS = ("true_bits", "pred_bits", "error_bits")
_OF_TARGET = ("true_sum", "least_weight", "true_bits")


class RowValues(NamedTuple):
    """One vector from each input."""

    true: Wide
    pred: Wide
    weight: Value | None
    in_range: Value | None = None  # the lanes that hold a row at all, if not all do

    @classmethod
    def of(cls, vectors: Inputs[Wide], in_range: Value | None = None) -> RowValues:
        return cls(vectors.true, vectors.pred, vectors.weight and vectors.weight.high, in_range)


def sides(variant: Variant) -> tuple[str, ...]:
    return sides_of(variant.fields)


@functools.cache
def sum_names(variant: Variant, part: Part = "both") -> tuple[str, ...]:
    """The sums that a variant takes of a block."""
    names, has_target = [], "count" in variant.fields
    for field in variant.fields:
        kind, _, own_sides, *_ = SUMS[field]
        if {"count": variant.drops_rows, "weight": variant.weight}.get(field, True):
            names.append(f"{own_sides[0]}_sum" if kind == "mean" else field)
    names += ["least_weight"] * bool(variant.weight and has_target)
    names += [f"{x}_bits" for x in sides(variant) if variant.may_underflow(getattr(variant, x))]
    if variant.weight or "absolute_error" not in variant.fields:  # Else that serves as its flag.
        is_unshifted = not has_target and variant.may_underflow(variant.true)
        names += ["error_bits"] * (variant.may_underflow(variant.pred) or is_unshifted)
    wanted = {"target": [True], "model": [False], "both": [True, False]}[part]
    return tuple(
        x for x in names if (x in _OF_TARGET or (x in SUMS and SUMS[x].of_target)) in wanted
    )


def combiner(name: str) -> Callable[[Value, Value], Value]:
    if name in NONZERO_FLAGS:
        return _either_bits
    if name in SUMS and SUMS[name].kind == "maximum":
        return simd.maximum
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

    if variant.is_bound_by_adding:
        error = kept(simd.fused_difference(rows.pred.high, rows.true.high))
    else:
        error = kept(rows.pred.minus(rows.true))
    add("squared_error", weighted(error), error)
    add("error_bits", error)
    deviations = {x: kept(getattr(rows, x).minus(shifts[x])) for x in sides(variant)}
    for side, deviation in deviations.items():
        add(f"{side}_sum", weighted(deviation))
        add(f"{side}_bits", deviation)
    for field in variant.fields:
        kind, term, own_sides, *_ = SUMS[field]
        if kind == "centred":
            add(field, weighted(deviations[own_sides[1]]), deviations[own_sides[0]])
        elif term and field in sums:
            # On a dropped row a term then sees zeros, and gives 0.
            value = term(kept(rows.true.high), kept(rows.pred.high), error)
            add(field, value if kind == "maximum" else weighted(value))


def block_state(
    variant: Variant, sums: Mapping[str, Value], shifts: Mapping[str, Wide], row_count: Value
) -> TracedState:
    """Move the sums from the shifts to the block's own means."""

    def nonnegative(squares: Value, name: str) -> Value:
        if f"{name}_bits" in sums:
            return keep_nonzero(squares, sums[f"{name}_bits"].differs(0))
        if name == "error" and "absolute_error" in sums and not variant.weight:
            return keep_nonzero(squares, sums["absolute_error"].differs(0))
        if name == "error" and "true" in shifts:
            # Narrow predictions cannot match a target this small, though its square underflows.
            size = abs(shifts["true"].high)
            return keep_nonzero(squares, (size > 0) & (size < SMALLEST_TRUSTED**0.5))
        return simd.maximum(squares, 0.0)

    count = sums.get("count", row_count)
    weight = sums.get("weight", count)
    if "least_weight" in sums:
        weight = where(sums["least_weight"] < 0, float("nan"), weight)
    offsets = {x: where(weight.equals(0), 0.0, sums[f"{x}_sum"] / weight) for x in sides(variant)}
    totals = {**sums, "count": count, "weight": weight}
    totals["squared_error"] = nonnegative(sums["squared_error"], "error")

    def field_of(name: str) -> Wide:
        kind, _, own, *_ = SUMS[name]
        if kind == "mean":
            return shifts[own[0]].plus(Wide(offsets[own[0]]))
        value = totals[name]
        if kind == "centred":
            value -= sums[f"{own[0]}_sum"] * offsets[own[1]]
            value = nonnegative(value, own[0]) if own[0] == own[1] else value
        return Wide(value, simd.constant(0.0, row_count.lanes))

    return {name: field_of(name) for name in variant.fields}


def cancels(sums: Mapping[str, Value], merged: TracedState, side: str) -> Value:
    """The lanes where the shift lay so far from the mean that digits were lost."""
    about_shift, about_mean = sums[f"{side}_squares"], merged[f"{side}_squares"].high
    return about_shift > simd.maximum(about_mean * CANCELLATION_LIMIT, SMALLEST_TRUSTED / 1e6)
