"""The state that users' compiled code holds: a tuple, which LLVM keeps in registers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir

from .._codegen import simd
from .._codegen.simd import DOUBLE, INDEX, Value, Variable
from .._core import running, state
from .._core.state import TracedState, Wides, from_words, to_words
from .._core.sums import RowValues
from .._core.table import STANDARD
from .._core.variant import Variant, encoding_of

_FLOAT64 = encoding_of(np.dtype(np.float64), 8)
# One variant serves all rows, because a state may meet any mix of types and weights.
VARIANT = Variant(_FLOAT64, _FLOAT64, _FLOAT64, STANDARD)
# As integers the flags stay out of the floating-point registers, of which the sums leave none.
_FLAGS = ["true_bits", "pred_bits", "error_bits"]
# Spelled out, because users may have pickled a state.
_SUMS = [
    *("true_sum", "true_squares", "weight", "squared_error", "error", "absolute_error"),
    *("pred_sum", "pred_squares", "cross", "most_weight"),
]
_INTEGERS = [*running.COUNTERS, *_FLAGS]


class State(NamedTuple):
    """The sums of the rows so far, as an immutable value. Its fields are private."""

    settled: tuple[float, ...]
    recent: tuple[float, ...]
    counters: tuple[int, ...]


# Users' caches and pickles name the class, so it goes by the one path that will never move.
State.__module__ = "rsquared.jit"


def settled_state(words: Any) -> State:
    return State(tuple(map(float, words)), (0.0,) * len(_SUMS), (0,) * len(_INTEGERS))


EMPTY = settled_state([0.0] * 2 * len(STANDARD))
STATE_TYPE = numba.typeof(EMPTY)


class InRegisters:
    """A `State` in traced code."""

    def __init__(self, settled: TracedState, recent: Mapping[str, Value] | None = None) -> None:
        recent = recent or running.empty_run(VARIANT)
        self._settled = Wides(settled)
        self._recent = {name: Variable(value) for name, value in recent.items()}

    @classmethod
    def unpack(cls, packed: Value) -> InRegisters:
        settled, sums, integers = (
            [simd.emit("extract_value", packed, [part, word]) for word in range(len(words))]
            for part, words in enumerate(EMPTY)
        )
        recent = dict(zip(_SUMS + _INTEGERS, sums + integers, strict=True))
        flags = {name: recent[name].cast("bitcast", DOUBLE) for name in _FLAGS}
        return cls(from_words(STANDARD, settled), recent | flags)

    @property
    def llvm(self) -> Any:
        recent = self.recent()
        parts = [
            to_words(self.settled()),
            [recent[name] for name in _SUMS],
            [recent[name].cast("bitcast", INDEX) for name in _INTEGERS],
        ]
        layout = ir.LiteralStructType([ir.ArrayType(part[0].element, len(part)) for part in parts])
        packed = Value(ir.Constant(layout, ir.Undefined))
        for number, part in enumerate(parts):
            for position, word in enumerate(part):
                packed = simd.emit("insert_value", packed, word, [number, position])
        return packed.llvm

    def total(self) -> TracedState:
        return running.total(VARIANT, self)

    def settled(self) -> TracedState:
        return self._settled.get()

    def set_settled(self, state: TracedState) -> None:
        self._settled.set(state)

    def recent(self) -> dict[str, Value]:
        return {name: variable.get() for name, variable in self._recent.items()}

    def set_recent(self, sums: Mapping[str, Value]) -> None:
        for name, value in sums.items():
            self._recent[name].set(value)

    def room(self) -> Value:
        return self._recent["most_steps"].get() - self._recent["steps"].get()

    def advance(self, shifts: Mapping[str, state.Wide], rows: RowValues) -> None:
        self.set_recent(running.with_row(VARIANT, self.recent(), shifts, rows))
