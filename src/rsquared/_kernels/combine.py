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
    """`kernel(total, part)` merges `part` into `total` and returns whether all of it is finite.

    Both are shaped `(words, outer, cell)`, with adjacent cells.
    """
    return compile_kernel(_combine, full)


def _combine(full: bool, total: View, part: View) -> int:
    _, outers, cells = total.shape
    finite = 1
    for outer in range(outers):
        for cell in range(0, cells, _LANES):
            finite &= _merge_cells(full, total, part, outer, cell)
    return finite


@simd.traced
def _merge_cells(full: bool, total: View, part: View, outer: Value, cell: Value) -> Value:
    a, b = (StoredStates(each, outer, cell, _LANES, total.shape[2]) for each in (total, part))
    return a.write(merge(a.read(full), b.read(full)))
