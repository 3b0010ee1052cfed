"""Least squares on subsets of the columns of a triangular factor, by Householder reflections.

The factor has the features' lengths and angles in k + 1 rows, so no subset looks at the data.
A column that adds no more than its rounding error to those before it is left out.
"""

import functools
import math
from typing import Any, NamedTuple

import numba
from numba.extending import register_jitable

from .._codegen import simd
from .._codegen.compiling import compile_function
from .._codegen.simd import Value
from .._core.tasks import Views
from .._inputs.blocks import Array

_FLOATS, _INTEGERS = (numba.types.CPointer(each) for each in (numba.float64, numba.int64))
_SPARE_ROWS = 4


class SubsetParameters(NamedTuple):
    solver: Any  # from `solver_address`
    factor: Any  # upper triangular, in C order, with the target as its last column
    noise: Any  # a bound on each column's rounding error
    sse: Any  # results for each subset
    ranks: Any
    kept: Any  # for each of `columns`: 1 if it adds to the rank, or else 0
    coefficients: Any  # likewise, and 0 for one that is not kept
    columns: Any  # those of all subsets, each in rising order
    starts: Any  # where each subset starts among those, and where the last ends
    size: Any  # the factor's rows, and its columns
    count: Any
    longest: Any
    unit_subsets: Any


class Subsets(NamedTuple):
    def working_bytes(self, given: SubsetParameters, views: Views) -> Value:
        size: Value = 8 * (given.size + _SPARE_ROWS) * (given.longest + 1)
        return size

    def run(self, unit: Value, given: SubsetParameters, views: Views, memory: Value) -> None:
        first = unit * given.unit_subsets
        stop = simd.minimum(first + given.unit_subsets, given.count)
        simd.call_address(given.solver, simd.INDEX, memory, *given[1:-3], first, stop)


@functools.cache
def solver_address() -> int:
    return compile_function(_solve, (_FLOATS,) * 7 + (_INTEGERS,) * 2 + (numba.int64,) * 3).address


def _solve(
    memory: Any, factor: Any, noise: Any, sse: Any, ranks: Any, kept: Any, coefficients: Any,
    columns: Any, starts: Any, size: int, first: int, stop: int,
) -> int:  # fmt: skip
    for number in range(first, stop):
        start, count = starts[number], starts[number + 1] - starts[number]
        work = numba.carray(memory, (size + _SPARE_ROWS, count + 1))
        # By the rank so far: each kept column's position, error, and error over its length.
        pivots, errors, bounds, spare = work[size], work[size + 1], work[size + 2], work[size + 3]
        for row in range(size):
            for position in range(count):
                work[row, position] = factor[row * size + columns[start + position]]
            work[row, count] = factor[row * size + size - 1]

        rank = 0
        for position in range(count):
            column = columns[start + position]  # The rows below it hold zeros.
            length, bound = math.sqrt(_squares(work, position, rank, column + 1)), noise[column]
            for row in range(rank):
                bound += abs(work[row, position]) * bounds[row]
            if not length > bound:  # That quick bound can be far too high.
                bound = noise[column] + _inherited_error(
                    work, position, rank, pivots, errors, spare
                )
            kept[start + position], coefficients[start + position] = length > bound, 0
            if length > bound:
                pivots[rank], errors[rank], bounds[rank] = position, noise[column], bound / length
                _reflect(work[rank : column + 1], position, length, spare)
                rank += 1
        sse[number], ranks[number] = _squares(work, count, rank, size), rank
        _inherited_error(work, count, rank, pivots, errors, spare)
        for row in range(rank):
            coefficients[start + int(pivots[row])] = spare[row]
    return 0


@register_jitable  # type: ignore[untyped-decorator]
def _squares(matrix: Array, position: int, start: int, stop: int) -> float:
    total = 0.0
    for row in range(start, stop):
        total += matrix[row, position] ** 2
    return total


@register_jitable  # type: ignore[untyped-decorator]
def _inherited_error(
    matrix: Array, position: int, rank: int, pivots: Array, errors: Array, coefficients: Array
) -> float:
    """Solve for a column's part in the kept ones, and add up what their errors make of it."""
    total = 0.0
    for row in range(rank - 1, -1, -1):
        rest = matrix[row, position]
        for later in range(row + 1, rank):
            rest -= matrix[row, int(pivots[later])] * coefficients[later]
        coefficients[row] = rest / matrix[row, int(pivots[row])]
        total += abs(coefficients[row]) * errors[row]
    return total


@register_jitable  # type: ignore[untyped-decorator]
def _reflect(rows: Array, position: int, length: float, steps: Array) -> None:
    """Fold one column of some rows into the first row, and take the later columns along."""
    if len(rows) < 2:
        return
    diagonal = -math.copysign(length, rows[0, position])
    rows[0, position] -= diagonal
    scale = 1 / (diagonal * rows[0, position])
    for later in range(position + 1, rows.shape[1]):
        product = 0.0
        for row in range(len(rows)):
            product += rows[row, position] * rows[row, later]
        steps[later] = product * scale
    for row in range(len(rows)):
        entries, factor = rows[row, position + 1 :], rows[row, position]
        for later, step in enumerate(steps[position + 1 :]):
            entries[later] += step * factor
    rows[0, position] = diagonal
