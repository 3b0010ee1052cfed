"""A seeded multiplier bootstrap of the largest of many paired tests.

Its two matrix products are taken in the cache. BLAS would write out a value for each model and
draw, and its bits would follow its threads.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from .._codegen import simd
from .._codegen.simd import Value, Variable, loop, multiply_add, where
from .._core.tasks import Views
from .._core.variant import register_lanes
from .._engine.team import SHARED_FROM, run_task
from .._inputs.blocks import Array

DRAWS, MOST_UNITS = 1000, 128
_MODELS_AT_ONCE = 6  # With two registers of draws for each, that leaves four of sixteen.
_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)


@functools.cache
def _multipliers() -> tuple[Array, Array]:
    """And each draw's squared length, up to each unit."""
    multipliers = np.random.default_rng(0).standard_normal((MOST_UNITS, DRAWS), np.float32)
    return multipliers, np.square(multipliers, dtype=float).cumsum(axis=0)


class LeastTails:
    """The smallest tail area among the tests in each draw, were all models equally good.

    They rise with their positions. Only those that are asked for are found from their statistics.
    """

    def __init__(self, influences: Array, is_best: bool) -> None:
        self._freedom, self._statistics = (
            len(influences) - 1,
            _least_statistics(influences, is_best),
        )

    def __getitem__(self, position: int | slice) -> Any:
        from scipy.special import stdtr

        return stdtr(self._freedom, self._statistics[position])

    def count_within(self, tails: Array) -> Array:
        """How many are at most each of these."""
        from scipy.special import stdtrit

        if 3 * len(tails) > DRAWS:  # The inverse takes three times as long.
            return np.asarray(np.searchsorted(self[:], tails, "right"))
        limits: Array = stdtrit(self._freedom, tails)
        return np.searchsorted(self._statistics, limits, "right")


def _least_statistics(influences: Array, is_best: bool) -> Array:
    """Student's t of each draw, sorted.

    `influences` is shaped `(units, models)`, and leaves out the reference, whose own are 0. With
    `is_best`, each draw is tested against its own winner.
    """
    (units, rivals), (multipliers, lengths) = influences.shape, _multipliers()
    # The spare rows are copies of the reference.
    models = np.zeros(((rivals // _MODELS_AT_ONCE + 1) * _MODELS_AT_ONCE, units), np.float32)
    models[1 : rivals + 1] = influences.T
    # The floor is float32's rounding, above which a copy of the winner has no lead.
    squares = np.einsum("ij,ij->i", models, models) * np.float32(1 + 1e-5) + np.float32(1e-30)
    largest, task = np.empty(DRAWS, np.float32), Draws(4 * register_lanes())
    given = DrawParameters(models, squares, len(models), units, int(is_best), multipliers, largest)
    run_task(task, -(-DRAWS // task.lanes), given, shared=models.size >= SHARED_FROM // 64)
    # A long draw raises all statistics at once, which would pass for correlation among the models.
    # So only its direction counts, and each test is then Student's.
    cosines = np.minimum(largest / lengths[units - 1], 1)
    statistics: Array = -np.sqrt((units - 1) * cosines / (1 - cosines))
    return np.sort(statistics)


class DrawParameters(NamedTuple):
    """The arrays hold float32, in C order."""

    influences: Any  # shaped (models, units)
    squares: Any  # each model's sum of those
    models: Any
    units: Any
    is_best: Any
    multipliers: Any  # shaped (units, DRAWS)
    largest: Any  # for each draw, the largest of (a model's gap / its standard error)²


class Draws(NamedTuple):
    """A unit is one vector of draws. The memory has a vector for each unit, and for each model."""

    lanes: int

    def working_bytes(self, given: DrawParameters, views: Views) -> Value:
        size: Value = 4 * self.lanes * (given.units + given.models)
        return size

    def run(self, unit: Value, given: DrawParameters, views: Views, memory: Value) -> None:
        lanes, units, size = self.lanes, given.units, 4 * self.lanes
        first, moves = simd.minimum(unit * lanes, DRAWS - lanes), memory + size * units
        for row in loop(0, units):
            drawn = simd.load(given.multipliers + 4 * (row * DRAWS + first), _FLOAT, lanes)
            simd.store(memory + size * row, drawn)

        lowest, largest = (Variable(simd.constant(0.0, lanes, _FLOAT)) for _ in range(2))
        winner = Variable(simd.constant(0, lanes, _INT32))
        for model, move in self._products(given, memory, units):
            simd.store(moves + size * model, move)
            wins = (move < lowest.get()) & (given.is_best > 0)
            lowest.set(where(wins, move, lowest.get()))
            winner.set(where(wins, model.cast("trunc", _INT32), winner.get()))

        # The winners' influences take the place of the multipliers.
        winners, own_squares = simd.stack_words(lanes // 2), simd.stack_words(lanes // 2)
        simd.store(winners, winner.get())
        for lane in loop(0, lanes):
            model = simd.load_unsigned(winners + 4 * lane, 4)
            simd.store(own_squares + 4 * lane, simd.load(given.squares + 4 * model, _FLOAT))
            for row in loop(0, units):
                influence = simd.load(given.influences + 4 * (model * units + row), _FLOAT)
                simd.store(memory + size * row + 4 * lane, influence)

        for model, product in self._products(given, memory, units * given.is_best):
            gap = simd.load(moves + size * model, _FLOAT, lanes) - lowest.get()
            variance = simd.load(given.squares + 4 * model, _FLOAT) - 2 * product
            variance += simd.load(own_squares, _FLOAT, lanes)
            largest.set(simd.maximum(largest.get(), gap * gap / variance))
        simd.store(given.largest + 4 * first, largest.get())

    def _products(
        self, given: DrawParameters, vectors: Value, rows: Value
    ) -> Iterator[tuple[Value, Value]]:
        """Each model, and the product of its influences with some rows of vectors."""
        for first in loop(0, given.models, _MODELS_AT_ONCE):
            models = [first + each for each in range(_MODELS_AT_ONCE)]
            sums = [Variable(simd.constant(0.0, self.lanes, _FLOAT)) for _ in models]
            for row in loop(0, rows):
                vector = simd.load(vectors + 4 * self.lanes * row, _FLOAT, self.lanes)
                for model, total in zip(models, sums, strict=True):
                    own = simd.load(given.influences + 4 * (model * given.units + row), _FLOAT)
                    total.set(multiply_add(vector, own, total.get()))
            yield from zip(models, map(Variable.get, sums), strict=True)
