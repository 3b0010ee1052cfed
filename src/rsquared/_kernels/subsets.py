"""Least squares on subsets of the columns of a triangular factor, by Householder reflections.

The factor has the features' lengths and angles in k + 1 rows, so no subset looks at the data.
A column that adds no more than its rounding error to those before it is left out.
"""

from typing import Any, NamedTuple

from . import simd
from .arguments import View
from .simd import INDEX, Value, Variable, loop, when, where
from .tasks import working_space

_LANES = 4


class SubsetPlan(NamedTuple):
    factor: Any  # upper triangular, in C order, with the target as its last column
    size: Any  # its rows, and its columns
    noise: Any  # a bound on each column's rounding error
    columns: Any  # those of all subsets, each in rising order
    starts: Any  # where each subset starts among those, and where the last ends
    count: Any
    longest: Any
    unit_subsets: Any
    sse: Any  # results for each subset, as float64
    ranks: Any
    kept: Any  # 0, or a float64 for each of `columns` that is set to 1 if it adds to the rank


class _Words:
    def __init__(self, address: Value) -> None:
        self.address = address

    def __getitem__(self, position: Value) -> Value:
        return simd.load(self.address + 8 * position)

    def __setitem__(self, position: Value, value: Value) -> None:
        simd.store(self.address + 8 * position, value)

    def vector(self, position: Value) -> Value:
        return simd.load(self.address + 8 * position, lanes=_LANES)

    def integer(self, position: Value) -> Value:
        return simd.load(self.address + 8 * position, INDEX)


class Subsets(NamedTuple):
    def plan_type(self) -> Any:
        return SubsetPlan

    def run(self, unit: Value, plan: SubsetPlan, views: tuple[View, ...]) -> Value:
        width = (plan.longest + _LANES) & -_LANES
        flags, first = Variable(simd.index(0)), unit * plan.unit_subsets
        with working_space(8 * (plan.size * (width + 1) + 4 * width), flags) as memory:
            for number in loop(first, simd.minimum(first + plan.unit_subsets, plan.count)):
                _Work(plan, memory, width, number).solve()
        return flags.get()


class _Work:
    """One subset's columns and then the target, in rows of whole vectors."""

    def __init__(self, plan: SubsetPlan, memory: Value, width: Value, number: Value) -> None:
        self._plan, self._number, self._width = plan, number, width
        self._first = _Words(plan.starts).integer(number)
        self._count = _Words(plan.starts).integer(number + 1) - self._first
        self._columns = _Words(plan.columns + 8 * self._first)
        # By the rank so far: the position of each kept column, its diagonal and its coefficient.
        self._pivots, self._diagonal, self._coefficients, self._bounds, self._matrix = (
            _Words(memory + 8 * width * each) for each in range(5)
        )
        self._reflector = _Words(self._matrix.address + 8 * plan.size * width)

    def _at(self, row: Value, position: Value) -> Value:
        return row * self._width + position

    def _noise(self, position: Value) -> Value:
        return _Words(self._plan.noise)[self._columns.integer(position)]

    def _squares(self, position: Value, start: Value, stop: Value) -> Value:
        total = Variable(simd.constant(0.0))
        for row in loop(start, stop):
            value = self._matrix[self._at(row, position)]
            total.set(simd.multiply_add(value, value, total.get()))
        return total.get()

    def solve(self) -> None:
        plan, count, matrix = self._plan, self._count, self._matrix
        for row in loop(0, plan.size):
            source = _Words(plan.factor + 8 * row * plan.size)
            matrix[self._at(row, count & -_LANES)] = simd.constant(0.0, _LANES)
            for position in loop(0, count):
                matrix[self._at(row, position)] = source[self._columns.integer(position)]
            matrix[self._at(row, count)] = source[plan.size - 1]

        rank = Variable(simd.index(0))
        for position in loop(0, count):
            stop = self._columns.integer(position) + 1  # The rows below hold zeros.
            length = simd.sqrt(self._squares(position, rank.get(), stop))
            with when(self._stands_out(position, rank.get(), length)):
                self._reflect(position, rank.get(), stop, length)
                rank.set(rank.get() + 1)
                with when(plan.kept.differs(0)):
                    _Words(plan.kept)[self._first + position] = simd.constant(1.0)
        _Words(plan.sse)[self._number] = self._squares(count, rank.get(), plan.size)
        _Words(plan.ranks)[self._number] = rank.get().cast("sitofp", simd.DOUBLE)

    def _stands_out(self, position: Value, rank: Value, length: Value) -> Value:
        """Whether the rest of a column exceeds the errors of itself and of its part in the others.

        A quick bound on those comes first. It can be far too high, and then we solve for that part.
        """
        bound = Variable(self._noise(position))
        for row in loop(0, rank):
            share = abs(self._matrix[self._at(row, position)])
            bound.set(simd.multiply_add(share, self._bounds[row], bound.get()))
        with when(~(length > bound.get())):
            bound.set(self._noise(position))
            for back in loop(0, rank):
                row = rank - 1 - back
                rest = Variable(self._matrix[self._at(row, position)])
                for later in loop(row + 1, rank):
                    entry = self._matrix[self._at(row, self._pivots.integer(later))]
                    rest.set(rest.get() - entry * self._coefficients[later])
                self._coefficients[row] = rest.get() / self._diagonal[row]
                error = abs(self._coefficients[row]) * self._noise(self._pivots.integer(row))
                bound.set(bound.get() + error)
        self._bounds[rank] = bound.get() / length
        return length > bound.get()

    def _reflect(self, position: Value, top: Value, stop: Value, length: Value) -> None:
        """Fold a column's rows from `top` to `stop` into the first, and take later ones along."""
        matrix, reflector = self._matrix, self._reflector
        head = matrix[self._at(top, position)]
        diagonal = where(head < 0, length, 0 - length)
        self._pivots[top], self._diagonal[top] = position, diagonal
        with when(stop > top + 1):
            for row in loop(top, stop):
                reflector[row - top] = matrix[self._at(row, position)]
            reflector[simd.index(0)] = head - diagonal
            scale = 1 / (diagonal * (head - diagonal))
            for first in loop((position + 1) & -_LANES, self._count + 1, _LANES):
                product = Variable(simd.constant(0.0, _LANES))
                for row in loop(top, stop):
                    entries = matrix.vector(self._at(row, first))
                    product.set(simd.multiply_add(entries, reflector[row - top], product.get()))
                is_later = simd.lane_numbers(_LANES) + first > position
                step = where(is_later, product.get() * scale, 0.0)
                for row in loop(top, stop):
                    at = self._at(row, first)
                    matrix[at] = simd.multiply_add(step, reflector[row - top], matrix.vector(at))
        with when(stop <= top + 1):
            self._diagonal[top] = head
