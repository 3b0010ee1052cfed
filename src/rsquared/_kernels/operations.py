"""The arithmetic behind `rsquared.jit`, whose functions check the arguments first."""

import functools
from collections.abc import Callable
from typing import Any

from numba import types

from . import running
from .embedding import TracedVector, embedded, operation
from .formulas import TracedFormulas
from .simd import Value
from .state import Wide
from .state import merge as merge_states
from .sums import Rows
from .value_state import STATE_TYPE, VARIANT, InRegisters, State
from .vector import add_vectors, lean_metrics


def _of_vectors(metric: str, true: TracedVector, pred: TracedVector, *arguments: Wide) -> Value:
    def read(formulas: TracedFormulas) -> list[Value]:
        return [formulas.read(metric, *(each.high for each in arguments))]

    return lean_metrics([true.input, pred.input], true.length, read)[0]


r2 = operation(types.float64)(functools.partial(_of_vectors, "r2"))
adjusted_r2 = operation(types.float64)(functools.partial(_of_vectors, "adjusted_r2"))


@operation(STATE_TYPE)
def push(held: InRegisters, true: Wide, pred: Wide, weight: Wide) -> InRegisters:
    running.push(VARIANT, held, Rows(true, pred, weight.high))
    return held


@operation(STATE_TYPE)
def update(held: InRegisters, true: TracedVector, *others: TracedVector | None) -> InRegisters:
    inputs = [each.input for each in (true, *others) if each]
    return InRegisters(add_vectors(held.total(), inputs, true.length))


@operation(STATE_TYPE)
def merge(a: InRegisters, b: InRegisters) -> InRegisters:
    return InRegisters(merge_states(a.total(), b.total()))


@operation(STATE_TYPE)
def _settle(held: InRegisters) -> InRegisters:
    return InRegisters(held.total())


@embedded
def from_state(state: State) -> State:
    """The same state with no recent rows."""
    result: State = _settle(state)
    return result


@operation(types.float64)
def weight(held: InRegisters) -> Any:
    return held.settled()["weight"].high


@operation(types.float64)
def r2_against(held: InRegisters, baseline: Wide) -> Value:
    formulas = TracedFormulas(held.total())
    return formulas.read("r2", formulas.squares_about(*(x for x in baseline if x is not None)))


def _read(metric: str, held: InRegisters, *arguments: Wide) -> Value:
    return TracedFormulas(held.total()).read(metric, *(each.high for each in arguments))


def reader(metric: str) -> Callable[..., Any]:
    return operation(types.float64)(functools.partial(_read, metric))
