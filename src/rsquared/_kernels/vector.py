"""One model in plain vectors, with its state in registers and nothing allocated."""

from collections.abc import Callable, Sequence

from . import simd
from .absorb import Shifts, absorb, as_shift, first_shifts
from .arguments import View
from .formulas import TracedFormulas
from .reading import Input, Position
from .simd import DOUBLE, Value, Variable, loop, when
from .state import SMALLEST_TRUSTED, State, Wides, empty_state
from .sums import Rows, block_state, cancels
from .sweep import as_rows, sum_down
from .variant import Encoding, Variant


def vector_input(encoding: Encoding, address: Value, stride: Value | None = None) -> Input:
    zero = simd.index(0)
    stride = zero + encoding.size if encoding.step == 1 else stride
    view = View(address, None, (zero, zero, stride))
    return Input(encoding, view, view)


def _variant(inputs: Sequence[Input], *, full: bool, careful: bool = True) -> Variant:
    true, pred, *weight = (each.encoding for each in inputs)
    return Variant(true, pred, weight[0] if weight else None, full, careful=careful)


def _first_row() -> Position:
    zero = simd.index(0)
    return Position(zero, zero, zero)


def _row(inputs: Sequence[Input], at: Position) -> Rows:
    return as_rows([each.scalar(at) for each in inputs])


def _sums(
    variant: Variant, inputs: Sequence[Input], start: Position, length: Value
) -> Callable[[Shifts], dict[str, Value]]:
    return lambda shifts: sum_down(variant, inputs, [start], length, [shifts], "both")[0]


def add_vectors(state: State, inputs: Sequence[Input], rows: Value, careful: bool = True) -> State:
    """The state with the rows added. A bad weight makes its weight NaN."""
    variant = _variant(inputs, full="cross" in state, careful=careful)
    return add_range(variant, state, inputs, _first_row(), rows)


def add_range(
    variant: Variant, state: State, inputs: Sequence[Input], first: Position, stop: Value
) -> State:
    """The state with the rows of one cell added, from `first` to `stop`."""
    total = Wides(state)
    for start in loop(first.row, stop, variant.block_rows):
        end, state = simd.minimum(start + variant.block_rows, stop), total.get()
        shifts = first_shifts(
            variant, state, lambda row: _row(inputs, first._replace(row=row)), start, end
        )
        take_sums = _sums(variant, inputs, first._replace(row=start), end - start)
        total.set(absorb(variant, state, shifts, take_sums, (end - start).cast("sitofp", DOUBLE)))
    return total.get()


def lean_metrics(
    inputs: Sequence[Input], rows: Value, read: Callable[[TracedFormulas], list[Value]]
) -> list[Value]:
    """What `read` makes of R²'s sums, by the shortest of three ways that is sure to be right."""
    quick, empty = _variant(inputs, full=False, careful=False), empty_state(full=False)
    results = [Variable(each) for each in read(TracedFormulas(empty))]
    done = Variable(simd.truth(False))

    def offer(state: State, is_right: Value) -> None:
        for result, value in zip(results, read(TracedFormulas(state)), strict=True):
            result.set(value)
        done.set(is_right & (state["true_squares"].high >= SMALLEST_TRUSTED))

    # One block needs no merge, which would take as long as summing 100 rows.
    with when((rows > 0) & (rows <= quick.block_rows)):
        first = _first_row()
        shifts = {"true": as_shift(quick, "true", _row(inputs, first).true)}
        sums = _sums(quick, inputs, first, rows)(shifts)
        state = block_state(quick, sums, shifts, rows.cast("sitofp", DOUBLE))
        offer(state, ~cancels(sums, state, "true"))
    with when(~done.get()):
        offer(add_vectors(empty, inputs, rows, careful=False), simd.truth(True))
    with when(~done.get()):
        offer(add_vectors(empty, inputs, rows), simd.truth(True))
    return [result.get() for result in results]
