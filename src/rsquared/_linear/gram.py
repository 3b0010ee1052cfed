"""A triangular factor from cross-products, where that loses next to nothing against QR."""

import functools
import operator
from collections.abc import Callable, Iterable

import numpy as np

from .._codegen import simd
from .._codegen.compiling import compile_kernel
from .._codegen.numba_internals import View
from .._codegen.simd import Value, Variable, loop, where
from .._core.reading import address_in
from .._core.table import SMALLEST_TRUSTED
from .._inputs.blocks import Array

# Cross-products lose a few times 2⁻⁵³ times a column's variance inflation: a feature's in the
# coefficients, and the target's in SSE alone. These limits keep both within about 1e-12.
_MOST_INFLATION, _MOST_OF_TARGET = 2.0**8, 2.0**11
_MOST_COMPILED = 32  # columns. Up to here, NumPy's wrappers take longer than the arithmetic.


def by_cholesky(parts: Iterable[Array]) -> Array | None:
    """Of the rows of all parts. None if columns are near collinear, or squares out of range.

    SciPy has its own BLAS, whose threads would contend with NumPy's, and holds the GIL.
    """
    with np.errstate(all="ignore"):
        gram = functools.reduce(operator.iadd, (each.T @ each for each in parts))
        try:
            upper = _cholesky(gram)
        except np.linalg.LinAlgError:
            return None
        return upper[None] if _kernel(_is_safe)(gram, inverse(upper)) else None


def _cholesky(gram: Array) -> Array:
    if len(gram) > _MOST_COMPILED:
        return np.linalg.cholesky(gram, upper=True)
    _kernel(_factor)(gram, upper := np.zeros(gram.shape))
    return upper


def inverse(upper: Array) -> Array:
    """Of a triangle, by halves. A 0 on its diagonal gives infinities."""
    inverted, half = np.zeros(upper.shape), len(upper) // 2
    if len(upper) <= _MOST_COMPILED:
        _kernel(_invert)(upper, inverted)
        return inverted
    inverted[:half, :half] = first = inverse(upper[:half, :half])
    inverted[half:, half:] = second = inverse(upper[half:, half:])
    inverted[:half, half:] = -(first @ upper[:half, half:]) @ second
    return inverted


type _Step = Callable[[View, View], Value | None]


@functools.cache
def _kernel(step: _Step) -> Callable[[Array, Array], int]:
    return compile_kernel(_on_matrices, step.__name__).call


def _on_matrices(step: str, first: View, second: View) -> int:
    result: int = _traced_step(step, first, second)
    return result


@simd.traced
def _traced_step(step: str, first: View, second: View) -> Value | None:
    return {x.__name__: x for x in (_factor, _invert, _is_safe)}[step](first, second)


def _entry(matrix: View, row: Value, column: Value) -> Value:
    return simd.load(address_in(matrix, (0, row, column)))


def _factor(gram: View, upper: View) -> Value | None:
    for row in loop(0, size := gram.shape[2]):
        for column in loop(row, size):
            rest = Variable(_entry(gram, row, column))
            for at in loop(0, row):
                rest.set(rest.get() - _entry(upper, at, row) * _entry(upper, at, column))
            root, quotient = simd.sqrt(rest.get()), rest.get() / _entry(upper, row, row)
            simd.store(address_in(upper, (0, row, column)), where(column > row, quotient, root))
    return None


def _invert(upper: View, inverted: View) -> Value | None:
    for from_last in loop(0, size := upper.shape[2]):
        for column in loop(row := size - 1 - from_last, size):
            rest = Variable(where(column > row, 0.0, 1.0))
            for at in loop(row + 1, column + 1):
                rest.set(rest.get() - _entry(upper, row, at) * _entry(inverted, at, column))
            simd.store(address_in(inverted, (0, row, column)), rest.get() / _entry(upper, row, row))
    return None


def _is_safe(gram: View, inverted: View) -> Value | None:
    is_safe = Variable(simd.truth(True))
    for row in loop(0, size := gram.shape[2]):
        squares, of_inverse = _entry(gram, row, row), Variable(simd.constant(0.0))
        for column in loop(row, size):
            entry = _entry(inverted, row, column)
            of_inverse.set(of_inverse.get() + entry * entry)
        most = where(row < size - 1, _MOST_INFLATION, _MOST_OF_TARGET)
        in_range = (squares > SMALLEST_TRUSTED) & (squares < 1 / SMALLEST_TRUSTED)
        is_safe.set(is_safe.get() & in_range & (of_inverse.get() * squares <= most))
    return is_safe.get()
