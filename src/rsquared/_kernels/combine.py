"""The kernel that merges one array of states into another."""

import functools
from collections.abc import Callable

from . import simd
from .arguments import View
from .compiling import compile_kernel
from .simd import Value
from .state import merge
from .stored import StoredStates

_LANES = 4


@functools.cache
def combine_kernel(full: bool) -> Callable[..., int]:
    """`kernel(total, parts)` merges `parts` into `total`, and returns whether all is finite.

    `total` is shaped `(words, outer, cell)`, with adjacent cells. `parts` is one or more arrays
    of that shape, joined along `outer`, and they are merged in order.
    """
    return compile_kernel(_combine, full).call


def _combine(full: bool, total: View, parts: View) -> int:
    _, outers, cells = total.shape
    finite = 1
    for part in range(parts.shape[1]):
        outer = part % outers
        for cell in range(0, cells, _LANES):
            finite &= _merge_cells(full, total, outer, parts, part, cell)
    return finite


@simd.traced
def _merge_cells(
    full: bool, total: View, outer: Value, parts: View, part: Value, cell: Value
) -> Value:
    a = StoredStates(total, outer, cell, _LANES, total.shape[2])
    b = a._replace(array=parts, outer=part)
    return a.write(merge(a.read(full), b.read(full)))
