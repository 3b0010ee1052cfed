"""The arithmetic behind `rsquared.jit`, whose functions check the arguments first."""

from typing import Any

from numba import types

from .._codegen.simd import Value
from .._core import running
from .._core.one_cell import add_vectors, lean_metrics
from .._core.state import TracedFormulas, Wide
from .._core.state import merge as merge_states
from .._core.sums import RowValues
from .._core.variant import Inputs
from .embedding import TracedVector, embedded, operation
from .jit_state import STATE_TYPE, VARIANT, InRegisters, State


@operation(types.float64)
def of_vectors(
    metric: str,
    true: TracedVector,
    pred: TracedVector,
    weight: TracedVector | None,
    *arguments: Wide,
) -> Value:
    def read(formulas: TracedFormulas) -> list[Value]:
        return [formulas.read(metric, *(each.high for each in arguments))]

    readers = Inputs(true, pred, weight).map(lambda each: each.reader)
    return lean_metrics(readers, true.length, read)[0]


@operation(STATE_TYPE)
def push(held: InRegisters, true: Wide, pred: Wide, weight: Wide) -> InRegisters:
    running.push(VARIANT, held, RowValues(true, pred, weight.high))
    return held


@operation(STATE_TYPE)
def update(
    held: InRegisters, true: TracedVector, pred: TracedVector, weight: TracedVector | None
) -> InRegisters:
    readers = Inputs(true, pred, weight).map(lambda each: each.reader)
    return InRegisters(add_vectors(held.total(), readers, true.length))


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


@operation(types.float64)
def read(metric: str, held: InRegisters, *arguments: Wide) -> Value:
    return TracedFormulas(held.total()).read(metric, *(each.high for each in arguments))
