"""One model in plain vectors, with its state in registers and nothing allocated."""

from collections.abc import Callable

from .._codegen import simd
from .._codegen.numba_internals import View
from .._codegen.simd import DOUBLE, Value, Variable, loop, when
from . import prefetching
from .reading import Position, Reader
from .shifts import Shifts, as_shift, first_shifts, with_block
from .state import TracedFormulas, TracedState, Wides, empty_state, fields_of
from .sums import RowValues, block_state, cancels
from .sweep import sum_down
from .table import LEAN, SMALLEST_TRUSTED, Fields
from .variant import Encoding, Inputs, Variant


def vector_input(encoding: Encoding, address: Value, stride: Value | None = None) -> Reader:
    zero = simd.index(0)
    stride = zero + encoding.size if encoding.step == 1 else stride
    view = View(address, None, (zero, zero, stride))
    return Reader(encoding, view, view)


def _variant(inputs: Inputs[Reader], fields: Fields, careful: bool = True) -> Variant:
    return Variant(*inputs.map(lambda each: each.encoding), fields, careful=careful)


def _row(inputs: Inputs[Reader], at: Position) -> RowValues:
    return RowValues.of(inputs.map(lambda each: each.scalar(at)))


def _sums(
    variant: Variant, inputs: Inputs[Reader], start: Position, length: Value
) -> Callable[[Shifts], dict[str, Value]]:
    ahead = [prefetching.along(variant, each, start) for each in inputs.present]
    return lambda shifts: sum_down(variant, inputs, [start], length, [shifts], "both", ahead)[0]


def add_vectors(
    state: TracedState, inputs: Inputs[Reader], rows: Value, careful: bool = True
) -> TracedState:
    """The state with the rows added. A bad weight makes its weight NaN."""
    variant = _variant(inputs, fields_of(state), careful=careful)
    return add_range(variant, state, inputs, Position.origin(), rows)


def add_range(
    variant: Variant, state: TracedState, inputs: Inputs[Reader], first: Position, stop: Value
) -> TracedState:
    """The state with the rows of one cell added, from `first` to `stop`."""
    total = Wides(state)
    for start in loop(first.row, stop, variant.block_rows):
        end, state = simd.minimum(start + variant.block_rows, stop), total.get()
        shifts = first_shifts(
            variant, state, lambda row: _row(inputs, first._replace(row=row)), start, end
        )
        take_sums = _sums(variant, inputs, first._replace(row=start), end - start)
        total.set(
            with_block(variant, state, shifts, take_sums, (end - start).cast("sitofp", DOUBLE))
        )
    return total.get()


def lean_metrics(
    inputs: Inputs[Reader], rows: Value, read: Callable[[TracedFormulas], list[Value]]
) -> list[Value]:
    """What `read` makes of R²'s sums, by the shortest of three ways that is sure to be right."""
    quick, empty = _variant(inputs, LEAN, careful=False), empty_state(LEAN)
    results = [Variable(each) for each in read(TracedFormulas(empty))]
    done = Variable(simd.truth(False))

    def offer(state: TracedState, is_right: Value) -> None:
        for result, value in zip(results, read(TracedFormulas(state)), strict=True):
            result.set(value)
        done.set(is_right & (state["true_squares"].high >= SMALLEST_TRUSTED))

    # One block needs no merge, which would take as long as summing 100 rows.
    with when((rows > 0) & (rows <= quick.block_rows)):
        first = Position.origin()
        shifts = {"true": as_shift(quick, "true", _row(inputs, first).true)}
        sums = _sums(quick, inputs, first, rows)(shifts)
        state = block_state(quick, sums, shifts, rows.cast("sitofp", DOUBLE))
        offer(state, ~cancels(sums, state, "true"))
    with when(~done.get()):
        offer(add_vectors(empty, inputs, rows, careful=False), simd.truth(True))
    with when(~done.get()):
        offer(add_vectors(empty, inputs, rows), simd.truth(True))
    return [result.get() for result in results]
