"""Read one metric of an array of states in compiled code, which spares NumPy's steps and copies."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from .._codegen import simd
from .._codegen.compiling import compile_kernel
from .._codegen.numba_internals import View
from .._codegen.simd import DOUBLE, Value, Variable, loop, when, where
from .._core.reading import address_in
from .._core.state import TracedFormulas, Wide
from .._core.state_arrays import LEAST_PLAIN_R2
from .._core.table import LEAN, METRICS, Fields
from .._inputs.blocks import Array
from .splitting import Split, SplitStates

_LANES = 4

type _Kernel = Callable[[Any, Any, Any], float]


class _Wanted(NamedTuple):
    metric: str
    places: tuple[tuple[str, int, int], ...]  # each field, whether it is the target's, its word
    along_models: bool
    is_total: bool


def plain_values(name: str, fields: Fields, states: Array | SplitStates) -> Array | None:
    """A metric of each state. None if any may call for a warning or an error."""
    if isinstance(states, SplitStates):
        return _values(name, fields, states.models, states.target, states.split)
    if states.ndim == 3:
        return _values(name, fields, states)
    values = _values(name, fields, states.reshape(len(states), 1, -1)) if states.size else None
    return None if values is None else values.reshape(states.shape[1:])


def mean_r2(states: SplitStates) -> Array | None:
    """Over each model's outputs, as if there were one. None as above."""
    totals = _values("r2", LEAN, states.models, states.target, states.split, is_total=True)
    return None if totals is None else totals[None] / states.models.shape[2]


def _values(
    name: str,
    fields: Fields,
    states: Array,
    target: Array | None = None,
    split: Split | None = None,
    is_total: bool = False,
) -> Array | None:
    (_, models, outputs), (_, model_stride, output_stride) = states.shape, states.strides
    if not (along_models := model_stride == 8) and output_stride != 8:
        states = states.copy()
    if not (kernel := metric_kernel(name, fields, split, bool(split and along_models), is_total)):
        return None
    order: Any = "F" if along_models else "C"
    values = np.zeros((models, 1)) if is_total else np.empty((models, outputs), order=order)
    result = kernel(states.mT if along_models else states, target, values)
    return values if result == result else None


@functools.cache
def metric_kernel(
    name: str,
    fields: Fields,
    split: Split | None = None,
    along_models: bool = False,
    is_total: bool = False,
) -> _Kernel | None:
    """`kernel(states, target, values)` fills `values`, or else returns a lone state's value.

    The last axis of `states` and of `target` is contiguous. With `is_total`, each model's values
    are added to its one place.

    It returns NaN if any value is NaN, or as low as the R² of a constant target. There is no kernel
    if the fields do not give the metric.
    """
    if not set(METRICS[name].sums) <= set(fields):
        return None
    places = []
    for field in (*LEAN, *METRICS[name].sums):
        word = 2 * fields.index(field)
        is_own, word = split.places[word] if split else (True, word)
        places.append((field, not is_own, word))
    return _compiled(_Wanted(name, tuple(places), along_models, is_total))


@functools.cache
def _compiled(wanted: _Wanted) -> _Kernel:
    return compile_kernel(_read, wanted).call


def _read(wanted: _Wanted, states: View, target: View, values: View) -> float:
    result: float = _read_all(wanted, states, target, values)
    return result


@functools.partial(simd.traced, result=numba.float64)
def _read_all(wanted: _Wanted, states: View, target: View, values: View) -> Value:
    (_, lines, length), lane_numbers = states.shape, simd.lane_numbers(_LANES)
    result, is_odd = Variable(simd.constant(0.0)), Variable(simd.truth(False, _LANES))

    def field(line: Value, first: Value, in_range: Value, is_shared: int, word: int) -> Wide:
        if is_shared and wanted.along_models:
            return Wide(simd.splat(simd.load(address_in(target, (word, 0, line))), _LANES))
        start = address_in(target if is_shared else states, (word, line, 0))
        return Wide(simd.load_where(start + 8 * first, DOUBLE, in_range))

    def write(line: Value, first: Value, in_range: Value, value: Value) -> None:
        if wanted.is_total and not wanted.along_models:
            address = values.address + 8 * line
            simd.store(address, simd.load(address) + simd.fold(value, Value.__add__))
        elif wanted.is_total:
            address = values.address + 8 * first
            value += simd.load_where(address, DOUBLE, in_range)
            simd.store_first(length - first, [(address, value)])
        else:
            simd.store_first(
                length - first, [(values.address + 8 * (line * length + first), value)]
            )

    for line in loop(0, lines):
        for first in loop(0, length, _LANES):
            in_range = lane_numbers < length - first
            state = {x: field(line, first, in_range, *place) for x, *place in wanted.places}
            value = where(in_range, TracedFormulas(state).read(wanted.metric), 0.0)
            is_odd.set(is_odd.get() | ~(value > LEAST_PLAIN_R2))
            result.set(value.lane(0))
            with when(values.address.differs(0)):
                write(line, first, in_range, value)
    return where(simd.any_lane(is_odd.get()), math.nan, result.get())
