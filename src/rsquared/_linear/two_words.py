"""Linear algebra on small matrices whose entries are two float64 each, shaped `(2, rows, columns)`.

So small problems, and long streams of small batches, get almost the exact least-squares solution
of their values, on any processor.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from .._codegen import simd
from .._codegen.compiling import compile_function
from .._inputs.blocks import Array

_Number = tuple[float, float]

_fused = simd.traced(functools.partial(simd.call, "llvm.fma"), numba.float64)


def _on_matrices(function: Callable[..., None]) -> Callable[..., Array]:
    """Compile it on first use. It works on two-word copies, and returns the first."""
    signature = (numba.float64[:, :, ::1],) * function.__code__.co_argcount
    compiled = functools.cache(lambda: compile_function(function, signature).call)

    def call(*matrices: Any) -> Array:
        copies = [np.zeros((2, *each.shape[1:])) for each in matrices]
        for copy, matrix in zip(copies, matrices, strict=True):
            copy[: len(matrix)] = matrix
        compiled()(*copies)
        return copies[0]

    return call


@register_jitable  # type: ignore[untyped-decorator]
def _add_product(total: _Number, a: _Number, b: _Number) -> _Number:
    product = a[0] * b[0]
    lost = _fused(a[0], b[0], -product) + (a[0] * b[1] + a[1] * b[0])
    rough = total[0] + product
    from_product = rough - total[0]
    lost += (total[0] - (rough - from_product)) + (product - from_product) + total[1]
    return rough + lost, lost - ((rough + lost) - rough)


@register_jitable  # type: ignore[untyped-decorator]
def _quotient(a: _Number, b: _Number) -> _Number:
    rough = a[0] / b[0]
    rest = _add_product(a, (-rough, 0.0), b)[0] / b[0]
    return rough + rest, rest - ((rough + rest) - rough)


@register_jitable  # type: ignore[untyped-decorator]
def _at(matrix: Array, row: int, column: int, scale: float = 1.0) -> _Number:
    return matrix[0, row, column] * scale, matrix[1, row, column] * scale


@_on_matrices
def plus_product(total: Array, column: Array, factors: Array) -> None:
    """`total + column * factors`, where `factors` is one row or is shaped like `total`."""
    for row in range(total.shape[1]):
        for at in range(total.shape[2]):
            factor = _at(factors, row % factors.shape[1], at)
            entry = _add_product(_at(total, row, at), _at(column, row, 0), factor)
            total[0, row, at], total[1, row, at] = entry


@_on_matrices
def factored(upper: Array, rows: Array) -> None:
    """R of the QR factorisation of `rows`, given zeros, by modified Gram-Schmidt."""
    _, count, width = rows.shape
    for column in range(width):
        largest = 0.0
        for row in range(count):
            largest = max(largest, abs(rows[0, row, column]))
        if largest < 2.0**-1000:
            continue
        scale, squares = math.ldexp(1.0, -math.frexp(largest)[1]), (0.0, 0.0)
        for row in range(count):
            squares = _add_product(
                squares, _at(rows, row, column, scale), _at(rows, row, column, scale)
            )
        root = math.sqrt(squares[0])
        rest = _add_product(squares, (-root, 0.0), (root, 0.0))[0] / (2 * root)
        upper[0, column, column], upper[1, column, column] = root / scale, rest / scale
        for row in range(count):
            unit = _quotient(_at(rows, row, column, scale), (root, rest))
            rows[0, row, column], rows[1, row, column] = unit
            for at in range(column + 1, width):
                entry = _add_product(_at(upper, column, at), unit, _at(rows, row, at))
                upper[0, column, at], upper[1, column, at] = entry
        for row in range(count):
            unit = _at(rows, row, column, -1.0)
            for at in range(column + 1, width):
                entry = _add_product(_at(rows, row, at), unit, _at(upper, column, at))
                rows[0, row, at], rows[1, row, at] = entry


@_on_matrices
def solved(right: Array, upper: Array) -> None:
    """The solution of a triangular system, whose right side is one column."""
    for row in range(upper.shape[1] - 1, -1, -1):
        rest = _at(right, row, 0)
        for at in range(row + 1, upper.shape[1]):
            rest = _add_product(rest, _at(upper, row, at, -1.0), _at(right, at, 0))
        right[0, row, 0], right[1, row, 0] = _quotient(rest, _at(upper, row, row))
