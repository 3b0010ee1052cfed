"""How far each stretch moves each model's score, summed up as neighbours are joined in pairs."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._codegen import simd
from .._codegen.simd import DOUBLE, INDEX, Value, Variable, loop, multiply_add, when, where
from .._core.tasks import Views
from .._engine.team import SHARED_FROM, run_task
from .._inputs.blocks import Array

_FEWEST_JOINED = 12  # Stretches are joined in pairs only while so many remain.
_LANES = 8


class Contrast(NamedTuple):
    """Each model's influence is `scale` times that against `others`, less `offsets`.

    Leaving out a stretch with shares a and b of two sums moves the log of their ratio by
    log(1 - b) - log(1 - a). To second order that is (a - b) / (1 - (a + b)/2), which stays bounded.
    """

    errors: Any  # shaped (stretches, models), in C order
    columns: Any  # the models that are wanted
    sse: Any  # of each of those
    scale: Any
    others: Any  # from here on, a value for each stretch
    of_perfect: Any  # the shares of a model without errors
    offsets: Any
    caps: Any  # on the errors


class Levels(NamedTuple):
    """Each level has half the stretches of the one before."""

    stretches: int  # at the first
    # Shaped (3, levels, columns): Σψ², Σψ⁴/(Σψ²)² - 1/count, neighbours' unbiased correlation.
    sums: Array
    kept: Array  # the influences at one level, shaped (count, columns)

    @property
    def correlation(self) -> Array:
        return self.sums[2, :, :]


def level_counts(stretches: int) -> list[int]:
    return [stretches >> x for x in range(max(1, (stretches // _FEWEST_JOINED).bit_length()))]


def levels_of(contrast: Contrast, kept_level: int | None = None) -> Levels:
    (stretches, models), width = contrast.errors.shape, len(contrast.columns)
    contrast = Contrast(*map(np.ascontiguousarray, contrast))
    counts, units = level_counts(stretches), -(-width // _LANES)
    sums = np.empty((3, len(counts), units * _LANES))
    kept = np.empty((0 if kept_level is None else counts[kept_level], units * _LANES))
    given = InfluenceParameters(
        contrast, stretches, models, width, len(counts), sums, len(kept), kept
    )
    run_task(Influences(), units, given, shared=stretches * width >= SHARED_FROM // 4)
    return Levels(stretches, sums[..., :width], kept[:, :width])


class InfluenceParameters(NamedTuple):
    contrast: Contrast
    stretches: Any
    models: Any
    width: Any
    levels: Any
    sums: Any
    kept_count: Any
    kept: Any


class Influences(NamedTuple):
    """A unit is one vector of columns."""

    def working_bytes(self, given: InfluenceParameters, views: Views) -> Value:
        size: Value = 8 * _LANES * given.stretches
        return size

    def run(self, unit: Value, given: InfluenceParameters, views: Views, memory: Value) -> None:
        _fill(given, unit, memory)
        pitch = 8 * ((given.width + (_LANES - 1)) & -_LANES)
        for level in loop(0, given.levels):
            count, start = given.stretches >> level, 8 * _LANES * unit
            for number, value in enumerate(_summed(memory, count)):
                simd.store(given.sums + (number * given.levels + level) * pitch + start, value)
            for row in loop(0, where(count.equals(given.kept_count), count, 0)):
                simd.store(given.kept + row * pitch + start, _at(memory, row))
            for row in loop(0, count >> 1):
                pair = Variable(_at(memory, 2 * row) + _at(memory, 2 * row + 1))
                with when((2 * row + 3).equals(count)):  # An odd one joins the last pair.
                    pair.set(pair.get() + _at(memory, count - 1))
                simd.store(memory + 8 * _LANES * row, pair.get())


def _at(memory: Value, row: Value) -> Value:
    return simd.load(memory + 8 * _LANES * row, lanes=_LANES)


def _fill(given: InfluenceParameters, unit: Value, memory: Value) -> None:
    contrast = given.contrast
    places = [8 * simd.minimum(unit * _LANES + x, given.width - 1) for x in range(_LANES)]
    columns = [contrast.errors + 8 * simd.load(contrast.columns + x, INDEX) for x in places]
    sse, scale = (
        simd.pack([simd.load(y + x) for x in places]) for y in (contrast.sse, contrast.scale)
    )
    for row in loop(0, given.stretches):
        other, of_perfect, offset, cap = (simd.load(each + 8 * row) for each in contrast[-4:])
        errors = simd.pack([simd.load(each + 8 * row * given.models) for each in columns])
        share = where(sse > 0, simd.minimum(errors, cap) / sse, of_perfect)
        influence = (share - other) / simd.maximum(1 - 0.5 * (share + other), 1e-9)
        simd.store(memory + 8 * _LANES * row, scale * influence - offset)


def _summed(memory: Value, count: Value) -> tuple[Value, Value, Value]:
    squares, fourths, products, last = (Variable(simd.constant(0.0, _LANES)) for _ in range(4))
    for row in loop(0, count):
        value = _at(memory, row)
        squares.set(multiply_add(value, value, squares.get()))
        fourths.set(multiply_add(value * value, value * value, fourths.get()))
        products.set(multiply_add(value, last.get(), products.get()))
        last.set(value)

    def or_zero(value: Value) -> Value:
        return where(abs(value) < math.inf, value, 0.0)

    total, each = squares.get(), 1 / count.cast("sitofp", DOUBLE)
    return (
        total,
        or_zero(fourths.get() / total / total - each),
        or_zero(products.get() / total + each),
    )
