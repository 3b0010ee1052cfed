"""Standard errors from the influences of stretches, whose neighbours may be correlated."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._codegen import simd
from .._codegen.compiling import compile_kernel
from .._codegen.numba_internals import View
from .._codegen.simd import DOUBLE, Value, Variable, loop, maximum, minimum, sqrt, when, where
from .._inputs.blocks import Array
from .influences import Levels

_POOLED_SIGNIFICANT, _SIGNIFICANT, _EVIDENT = 2.0, 2.5, 5.0  # in standard errors
_MOST_CORRELATION = 0.9
FEWEST_UNITS = 3


class Spread(NamedTuple):
    error: Array
    freedom: Array  # NaN if there are too few independent stretches to judge
    least_level: int  # at which a typical column's stretches are independent


def spread(levels: Levels, are_in_order: bool, typical: Array | None = None) -> Spread:
    """For each column. None is taken to be less correlated than a `typical` one is at each level.

    The degrees of freedom are Satterthwaite's. They fall as a few stretches come to dominate,
    which is how heavy tails widen an interval.
    """
    found = np.empty((2, levels.sums.shape[-1]))
    least_level = _kernel()(levels.stretches, are_in_order, levels.sums, typical, found)
    return Spread(found[0], found[1], least_level)


@functools.cache
def _kernel() -> Callable[..., Any]:
    return compile_kernel(_spread).call


def _spread(_: None, stretches: int, in_order: int, sums: View, typical: View, found: View) -> int:
    least_level: int = _of_all_columns(stretches, in_order, sums, typical, found)
    return least_level


@simd.traced
def _of_all_columns(
    stretches: Value, in_order: Value, sums: View, typical: View, found: View
) -> Value:
    def count_at(level: Value | int) -> Value:
        return (stretches >> level).cast("sitofp", DOUBLE)

    def level_for(correlation: Callable[[Value], Value], threshold: float) -> Value:
        """The level after the last whose neighbours are correlated."""
        after = Variable(simd.index(0))
        for level in loop(0, sums.shape[1]):
            is_correlated = correlation(level) * sqrt(count_at(level)) > threshold
            after.set(where(is_correlated, minimum(level + 1, sums.shape[1] - 1), after.get()))
        return after.get()

    def typical_at(level: Value) -> Value:
        return simd.load(typical.address + level * typical.strides[2])

    least_level, has_typical = Variable(simd.index(0)), typical.address.differs(0)
    with when(has_typical):
        least_level.set(level_for(typical_at, _POOLED_SIGNIFICANT))

    for column in loop(0, sums.shape[2]):
        squares, unevenness, own = (_by_level(sums, part, column) for part in range(3))
        level, left = Variable(simd.index(0)), Variable(simd.constant(0.0))
        with when(in_order.differs(0) & (stretches >= FEWEST_UNITS)):
            level.set(maximum(level_for(own, _SIGNIFICANT), least_level.get()))
            left.set(own(level.get()))
            with when(has_typical):
                surely = left.get() - 1 / sqrt(count_at(level.get()))
                left.set(maximum(surely, typical_at(level.get())))
        count, correlation = (
            count_at(level.get()),
            minimum(maximum(left.get(), 0), _MOST_CORRELATION),
        )
        inflation = (1 + correlation) / (1 - correlation)
        # Chance alone can correlate the dozen of the last level, but not those of the first too.
        is_evident = in_order.differs(0) & (own(simd.index(0)) > _EVIDENT / sqrt(count_at(0)))
        too_few = (stretches < FEWEST_UNITS) | (is_evident & (count < FEWEST_UNITS * inflation))
        most = minimum(2 / maximum(unevenness(level.get()), 0), count - 1)
        address = found.address + 8 * column
        simd.store(address, sqrt(squares(level.get()) * inflation))
        simd.store(address + found.strides[1], where(too_few, math.nan, most / sqrt(inflation)))
    return least_level.get()


def _by_level(sums: View, part: int, column: Value) -> Callable[[Value], Value]:
    first = sums.address + part * sums.strides[0] + 8 * column
    return lambda level: simd.load(first + level * sums.strides[1])
