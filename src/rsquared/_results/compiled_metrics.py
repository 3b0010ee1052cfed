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
    last = Variable(simd.constant(0.0))
    for outer in loop(0, outers):
        for cell in loop(0, cells):
            state = {
                x: Wide(simd.load(address_in(states, (2 * at, outer, cell)))) for x, at in places
            }
            value = TracedFormulas(state).read(name)
            with when(values.address.differs(0)):
                simd.store(values.address + 8 * (outer * cells + cell), value)
            last.set(where(last.get().differs(last.get()), math.nan, value))
    return last.get()
