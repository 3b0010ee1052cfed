"""The kernel that merges arrays of states."""

import functools
from collections.abc import Callable

from . import simd
from .arguments import View
from .compiling import compile_kernel
from .simd import Value, Variable, loop
from .state import Wides, merge
from .stored import Passage

_LANES = 4


@functools.cache
def combine_kernel(full: bool) -> Callable[..., int]:
    """`kernel(before, after, parts)` returns whether all is finite; see `stored.Passage`.

    `parts` is one or more arrays of states joined along `outer`, which are merged in order.
    """
    return compile_kernel(_combine, full).call


def _combine(full: bool, before: View, after: View, parts: View) -> int:
    finite: int = _merge_all(full, before, after, parts)
    return finite


@simd.traced
def _merge_all(full: bool, before: View, after: View, parts: View) -> Value:
    (_, outers, cells), finite = after.shape, Variable(simd.truth(True))
    for outer in loop(0, outers):
        passage = Passage(before, after, outer)
        for cell in loop(0, cells, _LANES):
            total = Wides(passage.read(full, cell, _LANES, cells))
            for part in loop(outer, parts.shape[1], outers):
                new = Passage(parts, after, part).read(full, cell, _LANES, cells)
                total.set(merge(total.get(), new))
            finite.set(passage.write(total.get(), cell, cells) & finite.get())
    return finite.get()
