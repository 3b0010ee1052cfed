"""The functions of include/rsquared.h. Pointers arrive as 64-bit integers."""

import enum
import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numba
import numpy as np

from .._codegen import simd
from .._codegen.compiling import compile_function
from .._codegen.simd import Value, Variable, when, where
from .._core import state
from .._core.one_cell import add_vectors, lean_metrics, vector_input
from .._core.reading import Reader
from .._core.state import TracedFormulas, TracedState, Wides, from_words, to_words
from .._core.table import DEFAULT_METRICS, STANDARD
from .._core.variant import Inputs, encoding_of


class Status(enum.IntEnum):
    """What a C function returns. The header explains each."""

    OK = 0
    BAD_ARGUMENT = 1
    BAD_WEIGHT = 2
    NOT_FINITE = 3
    UNDERFLOW = 4
    UNDEFINED = 5


def _code(status: Status) -> Value:
    return simd.index(int(status))


def _first_fault(*faults: tuple[Value, Status]) -> Value:
    status = _code(Status.OK)
    for is_present, fault in reversed(faults):
        status = where(is_present, _code(fault), status)
    return status


def _status_of_r2(formulas: TracedFormulas) -> Value:
    return _first_fault(
        (~formulas.is_finite, Status.NOT_FINITE),
        (~formulas.is_sound, Status.UNDERFLOW),
        (formulas.sst().equals(0), Status.UNDEFINED),
    )


class _Call:
    """The status of one call, whose body runs only if its arguments are good."""

    def __init__(self) -> None:
        self.status = Variable(_code(Status.BAD_ARGUMENT))

    @contextmanager
    def given(self, count: Value, *pointers: Value, rows: tuple[Value, ...] = ()) -> Iterator[None]:
        is_good = count >= 0
        for pointer in pointers:
            is_good &= pointer.differs(0)
        for pointer in rows:  # An empty C++ vector has no address.
            is_good &= pointer.differs(0) | count.equals(0)
        with when(is_good):
            yield

    def keep(self, address: Value, result: TracedState) -> None:
        self.status.set(
            _first_fault(
                (~(result["weight"].high < math.inf), Status.BAD_WEIGHT),
                (~state.is_finite(result), Status.NOT_FINITE),
            )
        )
        with when(self.status.get().equals(int(Status.OK))):
            _write(address, to_words(result))


def _load(address: Value) -> TracedState:
    return from_words(
        STANDARD, [simd.load(address + 8 * word) for word in range(2 * len(STANDARD))]
    )


def _write(address: Value, words: list[Value]) -> None:
    for position, word in enumerate(words):
        simd.store(address + 8 * position, word)


def _readers(dtype: str, *addresses: Value) -> Inputs[Reader]:
    encoding = encoding_of(np.dtype(dtype), np.dtype(dtype).itemsize)
    return Inputs(*(vector_input(encoding, each) for each in addresses))


@simd.traced
def _score(dtype: str, true: Value, pred: Value, rows: Value, result: Value) -> Value:
    call = _Call()
    with call.given(rows, result, rows=(true, pred)):
        r2, status = lean_metrics(
            _readers(dtype, true, pred), rows, lambda each: [each.read("r2"), _status_of_r2(each)]
        )
        simd.store(result, r2)
        call.status.set(status)
    return call.status.get()


@simd.traced
def _update(dtype: str, held: Value, true: Value, pred: Value, weight: Value, rows: Value) -> Value:
    call = _Call()
    with call.given(rows, held, rows=(true, pred)):
        result = Wides(_load(held))
        for applies, arrays in ((weight.equals(0), ()), (weight.differs(0), (weight,))):
            with when(applies):
                result.set(add_vectors(result.get(), _readers(dtype, true, pred, *arrays), rows))
        call.keep(held, result.get())
    return call.status.get()


@simd.traced
def _merge(held: Value, other: Value) -> Value:
    call = _Call()
    with call.given(simd.index(0), held, other):
        call.keep(held, state.merge(_load(held), _load(other)))
    return call.status.get()


@simd.traced
def _read(held: Value, features: Value, scores: Value) -> Value:
    call = _Call()
    with call.given(features, held, scores):
        formulas = TracedFormulas(_load(held))
        adjusted = formulas.read("adjusted_r2", features.cast("sitofp", simd.DOUBLE))
        _write(scores, [*map(formulas.read, DEFAULT_METRICS.names), adjusted])
        call.status.set(_status_of_r2(formulas))
    return call.status.get()


# In the order of the header's table.
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "score_f64": lambda y, p, rows, result: numba.int32(_score("f8", y, p, rows, result)),
    "score_f32": lambda y, p, rows, result: numba.int32(_score("f4", y, p, rows, result)),
    "update_f64": lambda held, y, p, w, rows: numba.int32(_update("f8", held, y, p, w, rows)),
    "update_f32": lambda held, y, p, w, rows: numba.int32(_update("f4", held, y, p, w, rows)),
    "merge": lambda held, other: numba.int32(_merge(held, other)),
    "read": lambda held, features, scores: numba.int32(_read(held, features, scores)),
}
NAMES = tuple(_FUNCTIONS)


@functools.cache
def function_address(name: str) -> int:
    function = _FUNCTIONS[name]
    function.__name__ = name
    return compile_function(function, (numba.int64,) * function.__code__.co_argcount).address
