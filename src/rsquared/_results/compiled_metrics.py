"""Read one metric of an array of states in compiled code, which spares NumPy's steps and copies."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba

from .._codegen import simd
from .._codegen.compiling import compile_kernel
from .._codegen.numba_internals import View
from .._codegen.simd import Value, Variable, loop, when, where
from .._core.reading import address_in
from .._core.state import TracedFormulas, Wide
from .._core.table import LEAN, METRICS, Fields

_LANES = 4

_Wanted = tuple[str, tuple[tuple[str, int], ...]]  # a metric, and the place of each of its fields


@functools.cache
def metric_kernel(name: str, fields: Fields) -> Callable[[Any, Any], float] | None:
    """`kernel(states, values)` fills `values`, unless that is None, and returns the last value.

    It returns NaN if any value is NaN, which may call for a warning or an error. There is no
    kernel if the fields do not give the metric.
    """
    if not set(METRICS[name].sums) <= set(fields):
        return None
    return _compiled((name, tuple((x, fields.index(x)) for x in (*LEAN, *METRICS[name].sums))))


@functools.cache
def _compiled(wanted: _Wanted) -> Callable[[Any, Any], float]:
    return compile_kernel(_read, wanted).call


def _read(wanted: _Wanted, states: View, values: View) -> float:
    last: float = _read_all(wanted, states, values)
    return last


@functools.partial(simd.traced, result=numba.float64)
def _read_all(wanted: _Wanted, states: View, values: View) -> Value:
    (name, places), (_, outers, cells) = wanted, states.shape
    last, has_nan = Variable(simd.constant(0.0)), Variable(simd.truth(False))
    # The lanes run along the longer axis. Spare ones repeat its last cell.
    is_wide = cells >= outers
    lines, length = where(is_wide, outers, cells), where(is_wide, cells, outers)
    for line in loop(0, lines):
        for first in loop(0, length, _LANES):
            steps = [simd.minimum(first + lane, length - 1) for lane in range(_LANES)]
            own = [(where(is_wide, line, x), where(is_wide, x, line)) for x in steps]
            state = {
                x: Wide(simd.pack([simd.load(address_in(states, (2 * at, *y))) for y in own]))
                for x, at in places
            }
            value = TracedFormulas(state).read(name)
            with when(values.address.differs(0)):
                for lane, (outer, cell) in enumerate(own):
                    simd.store(values.address + 8 * (outer * cells + cell), value.lane(lane))
            last.set(value.lane(_LANES - 1))
            has_nan.set(has_nan.get() | simd.any_lane(value.differs(value)))
    return where(has_nan.get(), math.nan, last.get())
